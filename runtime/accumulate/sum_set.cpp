#include "runtime/accumulate/sum_set.h"

#include <accrue/ops.h>

#include <cmath>
#include <unordered_set>

#include "runtime/accumulate/gradient_list.h"
#include "runtime/accumulate/window_scope.h"
#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

std::vector<Tensor> distinct_leaves(const char* op, const std::vector<Tensor>& listed) {
  ACCRUE_CHECK(!listed.empty(), op, ": the list of parameters is empty.");
  std::vector<Tensor> leaves;
  std::unordered_set<const TensorImpl*> seen;
  for (const Tensor& each : listed) {
    if (!isFloatingType(strided_impl(op, each).dtype)) continue;
    ACCRUE_CHECK(each.is_leaf(), op, ": the parameter ", Describe{each}, " is not a leaf.");
    if (seen.insert(&impl(each)).second) leaves.push_back(each);
  }
  ACCRUE_CHECK(!leaves.empty(), op, ": none of the parameters, such as ", Describe{listed[0]},
               ", has a floating type.");
  return leaves;
}

}  // namespace

SumSet::SumSet(const char* op, const std::vector<Tensor>& leaves, const AccumulatorOptions& options)
    : leaves_(distinct_leaves(op, leaves)),
      precision_(options.precision),
      is_flat_(options.flat || options.buffer.defined()),
      given_buffer_(options.buffer),
      members_(leaves_.size()) {
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    members_[i].sum = &leaf_sum(leaves_[i]);
    members_[i].sum->changes.added_at.reset();
    members_[i].policy.owner = this;
    members_[i].policy.widens = precision_ == Precision::Float32;
  }
  if (options.split_invariant) invariance_.emplace();
  if (is_flat_) lay_out_flat(op);
  take_charge(op, /*afresh=*/false);
  ++living_sum_sets;
}

SumSet::~SumSet() {
  --living_sum_sets;
  try {
    finish_order();
  } catch (const Error& error) {
    clear();
    warn_without_throwing(
        {"Accumulator: the gradients of its open window were dropped: ", error.what()});
  }
}

void SumSet::take_charge(const char* op, bool afresh) {
  for (std::size_t i = 0; is_flat_ && i < leaves_.size(); ++i) {
    const SumPolicy& policy = members_[i].policy;
    const bool needs_slice = policy.buffer.defined() || impl(leaves_[i]).wants_grad;
    if (needs_slice && !policy.buffer_fits(impl(leaves_[i]))) lay_out_flat(op);
  }
  if (afresh) clear();
  for (Member& each : members_) each.sum->follow(op, each.policy);
}

// A frozen leaf has a slice too, unless it has another type or device than the trainable ones.
void SumSet::lay_out_flat(const char* op) {
  const std::size_t first =
      (std::ranges::find_if(leaves_, &Tensor::requires_grad) - leaves_.begin()) % leaves_.size();
  const ScalarType type = sum_type(first);
  const Device device = leaves_[first].device();
  const auto suits = [&](std::size_t i) {
    return sum_type(i) == type && leaves_[i].device() == device;
  };
  std::int64_t count = 0;
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    ACCRUE_CHECK(suits(i) || !leaves_[i].requires_grad(), op,
                 ": one flat buffer cannot hold the gradients of both ", Describe{leaves_[first]},
                 " and ", Describe{leaves_[i]}, ".");
    if (suits(i)) count += leaves_[i].numel();
  }
  if (const Tensor& given = given_buffer_; given.defined()) {
    ACCRUE_CHECK(given.is_contiguous() && given.numel() == count && given.dtype() == type &&
                     given.device() == device,
                 op, ": the buffer is ", Describe{given}, ", but must be ", count,
                 " contiguous elements of ", type, " on ", device, ".");
    for (const Tensor& each : leaves_) {
      ACCRUE_CHECK(!may_overlap(impl(given), impl(each)), op,
                   ": the buffer overlaps the parameter ", Describe{each}, ".");
    }
  }
  flat_ = given_buffer_.defined() ? given_buffer_.detach().view({count})
                                  : zeros({count}, dtype(type).device(device));
  std::int64_t offset = 0;
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    members_[i].policy.buffer = suits(i) ? slice_like(leaves_[i], flat_, offset) : Tensor();
    if (suits(i)) offset += leaves_[i].numel();
  }
}

Tensor SumSet::slice_like(const Tensor& leaf, const Tensor& memory, std::int64_t offset) {
  const TensorImpl& like = impl(leaf);
  const Shape strides = like.dense ? like.strides : contiguous_strides(like.sizes);
  return alias(impl(memory), like.sizes, strides, offset);
}

void SumSet::start_rounding(RandomTicket ticket) {
  using Rounding = SumPolicy::Rounding;
  if (precision_ != Precision::Kahan && precision_ != Precision::Stochastic) return;
  for (Member& each : members_) {
    each.policy.rounding = precision_ == Precision::Kahan ? Rounding::Kahan : Rounding::Stochastic;
    each.policy.ticket = ticket;
    ticket.call += std::int64_t{1} << 40;
  }
}

void SumSet::stop_rounding() {
  for (Member& each : members_) {
    each.policy.rounding = SumPolicy::Rounding::Nearest;
    each.policy.compensation.reset();
  }
}

void SumSet::clear() {
  for (Member& each : members_) each.sum->clear(/*set_to_none=*/true);
}

void SumSet::claim_sums() const {
  for (const Member& each : members_) {
    if (each.sum->value().defined()) claim(each.sum->value());
  }
}

void SumSet::rescale(const char* op, double factor) {
  claim_sums();
  GradientList(op, leaves_).scale(factor);
  for (const Member& each : members_) {
    if (!each.policy.compensation.defined()) continue;
    claim(each.policy.compensation);
    each.policy.compensation.mul_(factor);
  }
}

void SumSet::end_micro_batch() {
  for (std::size_t i = 0; invariance_ && i < leaves_.size(); ++i) {
    OrderedSum* ordered = members_[i].sum->ordered();
    ACCRUE_CHECK(!ordered || ordered->end_micro_batch(), "backward: the gradient of ",
                 Describe{leaves_[i]},
                 " cannot be split-invariant: fewer operations used it than in an earlier "
                 "micro-batch. Run the same operations on each, with its samples in one tensor.");
  }
}

void SumSet::finish_order() {
  if (!invariance_) return;
  for (const Member& each : members_) each.sum->finish_order();
}

void SumSet::zero_unused_slices() {
  for (const Member& each : members_) {
    if (!is_flat_ || !each.policy.buffer.defined() || each.sum->value().defined()) continue;
    claim(each.policy.buffer);
    each.policy.buffer.zero_();
  }
}

Tensor SumSet::settle(const char* op, double divisor, std::optional<double> max_norm) {
  claim_sums();
  GradientList gradients(op, leaves_);
  if (!max_norm) return gradients.scale_and_check(1 / divisor);

  const auto apply = [&](Op kernel, const auto& a, const auto& b) {
    return pointwise(op, kernel, a, b);
  };
  Tensor norm = apply(Op::Div, gradients.norm(2), Scalar(divisor));
  if (std::isinf(*max_norm)) {
    gradients.scale(1 / divisor);
  } else {
    const Tensor clip = apply(Op::Minimum, apply(Op::Div, Scalar(*max_norm), norm), Scalar(1.0));
    gradients.scale(apply(Op::Mul, clip, Scalar(1 / divisor)));
  }
  return norm;
}

void SumSet::stamp() {
  for (std::size_t i = 0; i < leaves_.size(); ++i) members_[i].leaf_seen = Revision::of(leaves_[i]);
  stamp_sums();
}

void SumSet::stamp_sums() {
  for (Member& each : members_) {
    each.sum_seen = each.sum->revision();
    each.sum->changes = {.window = this};
  }
}

const Tensor* SumSet::find_changed_sum() const {
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    if (members_[i].sum->revision() != members_[i].sum_seen) return &leaves_[i];
  }
  return nullptr;
}

const Tensor* SumSet::find_changed_leaf() const {
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    if (Revision::of(leaves_[i]) != members_[i].leaf_seen) return &leaves_[i];
  }
  return nullptr;
}

const Tensor* SumSet::find_unused_gradient() const {
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    LeafSum& sum = *members_[i].sum;
    if (sum.changes.added_at == impl(leaves_[i]).storage->version() && sum.total().defined()) {
      return &leaves_[i];
    }
  }
  return nullptr;
}

const Tensor* SumSet::find_misused_sum() const {
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    const LeafSum& sum = *members_[i].sum;
    const bool was_dropped = sum.changes.was_started || sum.revision() == Revision();
    const bool was_used = sum.changes.op || sum.changes.window != this;
    if ((was_dropped || was_used) && members_[i].sum_seen != Revision()) return &leaves_[i];
  }
  return nullptr;
}

PartialSum SumSet::partial_sum(std::size_t i) const {
  LeafSum& sum = *members_[i].sum;
  PartialSum part{sum.total(), members_[i].policy.compensation};
  if (part.compensation.defined()) claim(part.compensation);
  if (!sum.ordered()) return part;
  claim(part.sum);
  part.uses = sum.ordered()->uses();
  return part;
}

void SumSet::restore(std::size_t i, PartialSum part) {
  if (part.sum.defined()) members_[i].sum->restore(std::move(part.sum));
  if (!part.uses.empty()) members_[i].sum->restore_order(std::move(part.uses));
  members_[i].policy.compensation = std::move(part.compensation);
}

}  // namespace accrue::detail
