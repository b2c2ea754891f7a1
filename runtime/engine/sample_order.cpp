#include "runtime/engine/sample_order.h"

#include <accrue/ops.h>

#include "runtime/engine/validate.h"
#include "runtime/graph/hooks.h"

namespace accrue::detail {
namespace {

const InputMetadata& expected_by(const Edge& edge) {
  return state(*edge.function).inputs[edge.input_nr];
}

/// A gradient that is broadcast from `sizes`, as a matrix whose rows add up to that of the operand.
Tensor as_rows(const Tensor& grad, IntArrayRef sizes) {
  const std::int64_t rank = grad.dim(), added = rank - std::ssize(sizes);
  const auto is_summed = [&](std::int64_t d) { return d < added || sizes[d - added] == 1; };
  // Rows of one number would be slow to add.
  const std::int64_t most = rank > 1 ? rank - 1 : rank;
  std::int64_t outer = 0;
  while (outer < most && is_summed(outer)) ++outer;
  Shape within;
  for (std::int64_t d = outer; d < rank; ++d) {
    if (is_summed(d) && grad.size(d) != 1) within.push_back(d);
  }
  const Tensor rows = within.empty() ? grad : grad.sum(within, true, compute_type(grad.dtype()));
  return rows.reshape({product(grad.sizes().slice(0, outer)), product(sizes)});
}

}  // namespace

SampleOrder::SampleOrder(TaskGraph& tasks, ArrayRef<Edge> roots, const WindowScope& window,
                         bool selective)
    : tasks_(tasks),
      window_(window),
      sets_(window.samples == WindowScope::Samples::One ? 1 : kWhole) {
  for (const Task* task : tasks.ends_first(roots)) {
    const Node& node = task->node;
    Notes& own = notes_[&node];
    if (state(node).is_accumulator) {
      const TensorImpl& leaf = leaf_of(node);
      own.has_data = !leaf.wants_grad || !find_grad_state(leaf)->sum->is_listed_by(window.sums);
      if (!own.has_data && (!selective || task->runs)) own.leaf = &node;
      continue;
    }
    own.has_data = state(node).reads_data || is_custom(node);
    bool has_totals = false, has_samples = false;
    for (const Edge& edge : node.next_edges()) {
      if (!edge.is_valid()) continue;
      const Notes& next = notes_.at(edge.function.get());
      own.has_data |= next.has_data;
      if (!own.leaf) own.leaf = next.leaf;
      has_totals |= next.is_total;
      has_samples |= next.has_data && !next.is_total;
    }
    if (own.leaf && state(node).is_variant) {
      node_ = &node;
      refuse(*own.leaf,
             {" ran before the Accumulator was made. Make that before the forward pass."});
    }
    if (node.num_inputs() == 0) continue;
    const IntArrayRef sizes = state(node).inputs[0].sizes;
    own.is_total =
        own.has_data && (sizes.empty() || (product(sizes) == 1 && has_totals && !has_samples));
  }
}

std::int64_t SampleOrder::start(const Task& task) {
  node_ = &task.node;
  uses_.clear();
  const Notes& own = notes_.at(node_);
  const NodeState& self = state(*node_);
  sets_ = own.sets.value_or(kWhole);
  is_total_ = own.is_total;
  // With one sample, an operand that all samples would share is not broadcast.
  if (sets_ == kWhole && window_.samples == WindowScope::Samples::Unknown && self.combines &&
      !is_total_) {
    const IntArrayRef sizes = self.inputs[0].sizes;
    if (!sizes.empty() && sizes[0] == 1) sets_ = 1;
  }
  return std::max<std::int64_t>(sets_, 1);
}

std::optional<SampleOrder::Destination> SampleOrder::follow_views(const Edge& edge,
                                                                  bool may_transpose) const {
  const Node* node = edge.function.get();
  const Notes& next = notes_.at(node);
  if (!next.leaf || next.has_data) return {};
  bool is_transposed = false;
  while (!state(*node).is_accumulator) {
    const NodeState& self = state(*node);
    if (is_watched(*node) || !(self.regroups || (self.transposes && may_transpose))) return {};
    is_transposed ^= self.transposes;
    may_transpose &=
        self.transposes || IntArrayRef(self.inputs[0].sizes) == expected_by(self.edges[0]).sizes;
    node = self.edges[0].function.get();
  }
  return Destination{node, is_transposed};
}

void SampleOrder::add(const Edge& edge, const Node& leaf, const Contribution& contribution,
                      IntArrayRef sizes) {
  if (is_watched(leaf) || (node_ && has_post_hooks(*node_))) {
    refuse(leaf, {" would have to sum it over the micro-batch for a hook. Remove the hook, or use "
                  "a post-accumulate hook."});
  }
  const TensorImpl& self = leaf_of(leaf);
  const InputMetadata& expected = state(leaf).inputs[0];
  if (IntArrayRef(self.sizes) != expected.sizes || self.device != expected.stream.device()) {
    refuse(leaf, {" used it with other sizes or on another device."});
  }
  if (!find_grad_state(self)->sum->add_in_order(uses_[&edge], contribution, sizes)) {
    refuse(leaf, {" uses it in a way that an earlier micro-batch did not. Run the same operations "
                  "on each, with its samples in one tensor."});
  }
}

bool SampleOrder::take(const Edge& edge, const Contribution& contribution) {
  // A product's inner dimension holds the samples only for the gradient of a right factor.
  const auto* product = contribution.as<Contribution::Product>();
  const bool has_rows = product ? product->a.dim() == 2 && &edge == &node_->next_edge(1)
                                : contribution.as<Contribution::Rows>() != nullptr;
  const bool sums_rows = contribution.as<Contribution::ColumnSum>() != nullptr;
  const std::optional<Destination> end =
      has_rows || sums_rows ? follow_views(edge, !sums_rows) : std::nullopt;
  if (!end) return false;
  const auto [leaf, is_transposed] = *end;
  Shape sizes = to_shape(expected_by(edge).sizes);
  if (is_transposed) std::swap(sizes[0], sizes[1]);
  add(edge, *leaf, is_transposed ? contribution.transposed() : contribution, sizes);
  return true;
}

void SampleOrder::route(const Edge& edge, std::size_t index, Tensor& grad, std::int64_t run,
                        Deliver deliver) {
  if (!grad.defined() || !edge.is_valid()) return;
  Notes& next = notes_.at(edge.function.get());
  const InputMetadata& expected = expected_by(edge);
  const IntArrayRef sizes = expected.sizes;
  if (!next.leaf || !broadcasts_to(sizes, grad.sizes())) return;
  const bool is_shared =
      (!is_total_ || grad.numel() != 1) &&
      (grad.dim() > std::ssize(sizes) || (grad.dim() > 0 && grad.size(0) != sizes[0]));
  const bool is_whole = sets_ == kWhole && !is_shared;
  if (is_whole && !next.has_data) refuse_mixed(*edge.function);

  if (const std::optional<Destination> end = follow_views(edge, false)) {
    const Tensor rows =
        as_rows(std::exchange(grad, {}).to_dense(), sizes).to(expected.stream.device());
    return add(edge, *end->first, {"backward", Contribution::ColumnSum{rows}}, sizes);
  }
  Task& task = *tasks_.find(*edge.function);
  const std::int64_t parts = is_shared ? grad.size(0) : 1;
  if (parts == 0) return grad.reset();
  expect(task, next, is_whole ? kWhole : std::max<std::int64_t>(sets_, 1) * parts);
  if (*next.sets <= 1) return;
  const Tensor all = std::exchange(grad, {});
  for (std::int64_t i = 0; i < parts; ++i) {
    Tensor part = parts > 1 ? all.narrow(0, i, 1) : all;
    conform_gradient(node_, index, expected, part);
    const std::int64_t slot = (run * parts + i) * task.node.num_inputs() + edge.input_nr;
    deliver(task, static_cast<std::uint32_t>(slot), std::move(part));
  }
}

void SampleOrder::expect(Task& task, Notes& next, std::int64_t sets) {
  if (next.sets && *next.sets != sets && std::max(*next.sets, sets) > 1) {
    refuse(*next.leaf, {" broadcasts a result of ", name_of(task.node),
                        " over other rows than its other uses have. If it comes from the samples, "
                        "that mixes samples. If not, compute it anew for each use."});
  }
  if (sets > 1 &&
      (is_custom(task.node) || is_watched(task.node) || (node_ && has_post_hooks(*node_)))) {
    refuse(*next.leaf, {" would have to sum it over the micro-batch for a hook or a Function, at ",
                        name_of(task.node), ". Apply that after broadcasting."});
  }
  if (!next.sets && sets > 1) task.inputs = autograd::InputBuffer(sets * task.node.num_inputs());
  next.sets = std::min(next.sets.value_or(sets), sets);
}

void SampleOrder::check_mixed(const Edge& edge) const {
  if (notes_.at(edge.function.get()).leaf && sets_ == kWhole) refuse_mixed(*edge.function);
}

void SampleOrder::refuse_mixed(const Node& next) const {
  const Node& leaf = *notes_.at(&next).leaf;
  // The last few operations on the way to the leaf.
  constexpr std::size_t kMostNames = 6;
  std::vector<const Node*> way;
  for (const Node* node = &next; node != &leaf;) {
    way.push_back(node);
    node = std::ranges::find_if(state(*node).edges, [&](const Edge& each) {
             return each.is_valid() && notes_.at(each.function.get()).leaf == &leaf;
           })->function.get();
  }
  std::string names;
  for (const Node* node : std::span(way).last(std::min(way.size(), kMostNames))) {
    names += (names.empty() ? ", by way of " : ", ") + name_of(*node);
  }
  refuse(leaf, {" gives one gradient for the whole micro-batch", names,
                ". Use the parameter itself as a weight or a table, or broadcast it over a first "
                "dimension that holds the samples. Leave weight decay to the optimizer."});
}

void SampleOrder::refuse(const Node& leaf, std::initializer_list<Piece> cause) const {
  fail({"backward: the gradient of ",
        Describe{static_cast<const autograd::AccumulateGrad&>(leaf).variable},
        " cannot be split-invariant: ", node_ ? name_of(*node_) : "the loss", concat(cause)});
}

}  // namespace accrue::detail
