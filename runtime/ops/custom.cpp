// Users' own operations: autograd::Function.
#include <accrue/function.h>
#include <accrue/ops.h>

#include <algorithm>
#include <optional>
#include <tuple>

#include "runtime/core/mutex.h"
#include "runtime/graph/hooks.h"
#include "runtime/graph/in_place.h"
#include "runtime/graph/recorder.h"
#include "runtime/graph/view.h"
#include "runtime/ops/internal.h"
#include "runtime/support/text.h"

namespace accrue {
namespace detail {
namespace {

/// Finds the very same tensor in a list, which must outlive this.
class Positions {
 public:
  explicit Positions(const variable_list& list) : list_(list) {
    if (list.size() <= kShort) return;
    for (std::uint32_t i = 0; i < list.size(); ++i) sorted_.emplace_back(identity(list[i]), i);
    std::ranges::sort(sorted_);
  }

  /// The first one.
  std::optional<std::uint32_t> find(const Tensor& tensor) const {
    for (std::uint32_t i = 0; i < list_.size() && sorted_.empty(); ++i) {
      if (list_[i].is_same(tensor)) return i;
    }
    const auto found = std::ranges::lower_bound(sorted_, identity(tensor), {}, &Entry::first);
    if (found == sorted_.end() || found->first != identity(tensor)) return std::nullopt;
    return found->second;
  }
  bool contains(const Tensor& tensor) const { return find(tensor).has_value(); }

 private:
  using Entry = std::pair<TensorImpl*, std::uint32_t>;
  static TensorImpl* identity(const Tensor& x) { return x.defined() ? &impl(x) : nullptr; }

  /// Up to here, looking through the list is quicker than sorting it.
  static constexpr std::size_t kShort = 8;

  const variable_list& list_;
  std::vector<Entry> sorted_;
};

/// Forbids changes in place to each new result that may share memory with an argument or result.
void mark_shared_results(const variable_list& inputs, const variable_list& results,
                         const Positions& dirty) {
  SmallVector<std::pair<TensorImpl*, bool>, 4> all;
  for (const variable_list* list : {&inputs, &results}) {
    for (const Tensor& each : *list) {
      if (!each.defined() || impl(each).sparse || impl(each).count == 0) continue;
      all.emplace_back(&impl(each), list == &results && !dirty.contains(each));
    }
  }
  std::ranges::sort(all, {}, [](const auto& each) {
    return std::tuple(each.first->device.type(), each.first->device.index(), each.first->data);
  });
  // In this order, a tensor overlaps another only if it overlaps the next one, or the earlier one
  // that ends last.
  const auto end_of = [](const TensorImpl* tensor) { return tensor->data + extent_bytes(*tensor); };
  const TensorImpl* furthest = nullptr;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const auto [tensor, is_new] = all[i];
    const bool follows = furthest && may_overlap(*furthest, *tensor);
    if (is_new && (follows || (i + 1 < all.size() && may_overlap(*tensor, *all[i + 1].first)))) {
      tensor->view_kind = ViewKind::Custom;
    }
    if (!follows || end_of(tensor) > end_of(furthest)) furthest = tensor;
  }
}

}  // namespace

class CustomNode final : public Node {
 public:
  CustomNode(const std::type_info& type, CustomCall::Backward backward)
      : type_(type), backward_(backward) {}

  std::string name() const override { return type_name(type_) + "Backward"; }

  void release_variables() override {
    std::vector<SavedTensor> dropped;  // Dies after the lock is released.
    const std::lock_guard lock(mutex_);
    released_ |= !saved_.empty();
    dropped.swap(saved_);
  }

  variable_list saved_variables() {
    const std::lock_guard lock(mutex_);
    if (released_) fail_released(*this);
    variable_list tensors = notes.to_save;
    for (const SavedTensor& each : saved_) tensors.push_back(each.unpack(*this, true));
    return tensors;
  }

  variable_list finish(const variable_list& inputs, const variable_list& results);

  /// What `forward` told its context. These are whole tensors, so the node must not keep them.
  struct Notes {
    variable_list to_save;
    variable_list dirty;
    variable_list constant;
  } notes;
  SmallVector<bool, 8> is_tensor;  ///< For each argument.
  bool materialize = true;
  autograd::AutogradContext context{*this};

 private:
  variable_list apply(variable_list&& grads) override;
  void check_dirty(const variable_list& dirty, const Positions& inputs, const Positions& results,
                   bool recording) const;
  Tensor wrap(const Tensor& result, bool dirty, bool differentiable, const Tensor& shown_by);
  void save(const variable_list& tensors, const Positions& inputs, const Positions& results,
            const variable_list& wrapped);

  const std::type_info& type_;
  CustomCall::Backward backward_;
  SmallVector<bool, 8> has_result_;
  Mutex mutex_;
  std::vector<SavedTensor> saved_;
  bool released_ = false;
};

void CustomNode::check_dirty(const variable_list& dirty, const Positions& inputs,
                             const Positions& results, bool recording) const {
  for (const Tensor& each : dirty) {
    ACCRUE_CHECK(each.defined() && inputs.contains(each) && results.contains(each),
                 "mark_dirty: in ", type_name(type_), ", ", Describe{each},
                 " must be both an argument and a result.");
    impl(each).storage->bump_version();
    if (!grad_mode) continue;
    check_history_writable(concat({"mark_dirty: in ", type_name(type_)}).c_str(), each, recording);
  }
}

/// Makes `result` the node's next result. `shown_by` is a tensor through which the caller can see
/// the same memory, if there is one.
Tensor CustomNode::wrap(const Tensor& result, bool dirty, bool differentiable,
                        const Tensor& shown_by) {
  has_result_.push_back(result.defined());
  if (!result.defined()) {
    state(*this).inputs.emplace_back();
    return result;
  }
  if (dirty && isFloatingType(result.dtype())) {
    ACCRUE_CHECK(differentiable, "mark_non_differentiable: in ", type_name(type_), ", ",
                 Describe{result}, " is also dirty. Return a clone of it instead.");
    rewrite_history(result, NodePtr::share(this));
    return result;
  }
  Tensor wrapped = dirty ? result : alias(impl(result));
  if (!differentiable) {
    add_input_metadata(wrapped);
    return wrapped;
  }
  if (shown_by.defined()) link_view(wrapped, shown_by, ViewKind::Custom);
  attach_result(impl(wrapped), NodePtr::share(this));
  return wrapped;
}

void CustomNode::save(const variable_list& tensors, const Positions& inputs,
                      const Positions& results, const variable_list& wrapped) {
  using Role = SavedTensor::Role;
  for (const Tensor& each : tensors) {
    const std::optional<std::uint32_t> input = inputs.find(each);
    const std::optional<std::uint32_t> result = results.find(each);
    const bool overwritten = result && wrapped[*result].is_same(each);
    if (input && !overwritten) {
      saved_.emplace_back(each, Role::Operand, *input);
    } else if (result && wrapped[*result].requires_grad()) {
      saved_.emplace_back(each, Role::Result, *result);
    } else {
      saved_.emplace_back(each, each.requires_grad() ? Role::Itself : Role::Constant);
    }
  }
}

variable_list CustomNode::finish(const variable_list& inputs, const variable_list& results) {
  const Notes noted = std::exchange(notes, {});
  const bool recording = std::any_of(next_edges().begin(), next_edges().end(),
                                     [](const Edge& edge) { return edge.is_valid(); });
  const Positions in_inputs(inputs), in_results(results);
  const Positions in_dirty(noted.dirty), in_constant(noted.constant);
  check_dirty(noted.dirty, in_inputs, in_results, recording);
  variable_list wrapped;
  wrapped.reserve(results.size());
  for (const Tensor& result : results) {
    const std::uint32_t first = *in_results.find(result);
    const bool repeated = first < wrapped.size();
    const bool dirty = !repeated && in_dirty.contains(result);
    if (!recording) {
      // The caller's own handle would let requires_grad_() on the result reach the argument.
      const bool known = result.defined() && (result.requires_grad() || in_inputs.contains(result));
      wrapped.push_back(known && !dirty ? result.detach() : result);
      continue;
    }
    Tensor shown_by = repeated ? wrapped[first] : Tensor();
    if (result.defined() && !repeated &&
        (in_inputs.contains(result) || result.requires_grad() ||
         impl(result).base.use_count() > 1)) {
      shown_by = result;
    }
    const bool differentiable =
        result.defined() && result.is_floating_point() && !in_constant.contains(result);
    wrapped.push_back(wrap(result, dirty, differentiable, shown_by));
  }
  if (!recording) return wrapped;
  mark_shared_results(inputs, wrapped, in_dirty);
  save(noted.to_save, in_inputs, in_results, wrapped);
  for (const Tensor& each : context.saved_data.tensors()) mark_in_graph(each);
  return wrapped;
}

variable_list CustomNode::apply(variable_list&& grads) {
  ACCRUE_CHECK(grads.size() == num_inputs(), name(), ": takes ", num_inputs(), " gradients, not ",
               grads.size(), ".");
  for (std::size_t i = 0; materialize && i < grads.size(); ++i) {
    if (!grads[i].defined() && has_result_[i]) grads[i] = zero_gradient(state(*this).inputs[i]);
  }
  variable_list returned = backward_(&context, std::move(grads));
  while (returned.size() > is_tensor.size() && !returned.back().defined()) returned.pop_back();
  ACCRUE_CHECK(returned.size() == is_tensor.size(), "backward: ", name(),
               " returned an invalid number of gradients: ", returned.size(), " for ",
               is_tensor.size(), " arguments of forward.");
  variable_list results;
  for (std::size_t i = 0; i < returned.size(); ++i) {
    ACCRUE_CHECK(is_tensor[i] || !returned[i].defined(), "backward: ", name(),
                 " returned a gradient for argument ", i, " of forward, which is not a tensor.");
    if (is_tensor[i]) results.push_back(std::move(returned[i]));
  }
  return results;
}

namespace {
CustomNode& custom(const NodePtr& node) { return static_cast<CustomNode&>(*node); }
}  // namespace

CustomCall::CustomCall(const std::type_info& type, Backward backward)
    : node_(make_ref<CustomNode>(type, backward)) {}

void CustomCall::add_tensor(const Tensor& input) {
  custom(node_).is_tensor.push_back(true);
  node_->add_next_edge(grad_mode ? edge_of(input) : Edge());
  inputs_.push_back(input);
}

void CustomCall::add_vector(TensorList elements) {
  if (grad_mode && std::any_of(elements.begin(), elements.end(), needs_grad)) {
    ACCRUE_WARN_ONCE(node_->name(),
                     ": tensors that require grad were passed in a std::vector, "
                     "and will get no gradient. Pass a TensorList.");
  }
  add_other();
}

void CustomCall::add_other() { custom(node_).is_tensor.push_back(false); }

autograd::AutogradContext* CustomCall::context() { return &custom(node_).context; }

variable_list CustomCall::finish(const variable_list& results) {
  return custom(node_).finish(inputs_, results);
}

}  // namespace detail

namespace autograd {

void AutogradContext::save_for_backward(variable_list tensors) {
  node_.notes.to_save = std::move(tensors);
}

variable_list AutogradContext::get_saved_variables() const { return node_.saved_variables(); }

void AutogradContext::mark_dirty(const variable_list& inputs) { node_.notes.dirty = inputs; }

void AutogradContext::mark_non_differentiable(const variable_list& outputs) {
  node_.notes.constant = outputs;
}

void AutogradContext::set_materialize_grads(bool on) { node_.materialize = on; }

bool AutogradContext::needs_input_grad(std::size_t index) const {
  ACCRUE_CHECK(index < node_.num_outputs(), "needs_input_grad: index ", index,
               " is out of range for ", node_.num_outputs(), " tensor arguments.");
  return node_.task_should_compute_output(index);
}

}  // namespace autograd
}  // namespace accrue
