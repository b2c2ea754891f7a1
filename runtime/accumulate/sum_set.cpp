#include "runtime/accumulate/sum_set.h"

#include <accrue/ops.h>

#include <cmath>
#include <unordered_set>

#include "runtime/accumulate/gradient_list.h"
#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

std::vector<Tensor> distinct_leaves(const char* op, const std::vector<Tensor>& listed) {
  ACCRUE_CHECK(!listed.empty(), op, ": the list of parameters is empty.");
  std::vector<Tensor> leaves;
  std::unordered_set<const TensorImpl*> seen;
  for (const Tensor& each : listed) {
    floating_impl(op, each);
    ACCRUE_CHECK(each.is_leaf(), op, ": the parameter ", Describe{each}, " is not a leaf.");
    if (seen.insert(&impl(each)).second) leaves.push_back(each);
  }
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
    members_[i].policy.widens = precision_ == Precision::Float32;
  }
  take_charge(op, /*afresh=*/false);
}

void SumSet::take_charge(const char* op, bool afresh) {
  for (std::size_t i = 0; is_flat_ && i < leaves_.size(); ++i) {
    if (!members_[i].policy.buffer_fits(impl(leaves_[i]))) lay_out_flat(op);
  }
  if (afresh) clear();
  for (Member& each : members_) each.sum->follow(op, each.policy);
}

void SumSet::lay_out_flat(const char* op) {
  const ScalarType type = sum_type(0);
  const Device device = leaves_[0].device();
  std::int64_t count = 0;
  for (std::size_t i = 0; i < leaves_.size(); ++i) {
    ACCRUE_CHECK(sum_type(i) == type && leaves_[i].device() == device, op,
                 ": one flat buffer cannot hold the gradients of both ", Describe{leaves_[0]},
                 " and ", Describe{leaves_[i]}, ".");
    count += leaves_[i].numel();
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
    members_[i].policy.buffer = slice_like(leaves_[i], flat_, offset);
    offset += leaves_[i].numel();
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

void SumSet::zero_unused_slices() {
  for (const Member& each : members_) {
    if (!is_flat_ || each.sum->value().defined()) continue;
    claim(each.policy.buffer);
    each.policy.buffer.zero_();
  }
}

SumSet::Verdict SumSet::settle(const char* op, double divisor, std::optional<double> max_norm) {
  for (const Member& each : members_) {
    if (each.sum->value().defined()) claim(each.sum->value());
  }
  GradientList gradients(op, leaves_);
  if (!max_norm) {
    const Tensor non_finite = gradients.any_non_finite();
    gradients.scale(1 / divisor);
    return {!non_finite.item<bool>()};
  }

  const auto apply = [&](Op kernel, const auto& a, const auto& b) {
    return pointwise(op, kernel, a, b);
  };
  const Tensor norm = apply(Op::Div, gradients.norm(2), Scalar(divisor));
  if (std::isinf(*max_norm)) {
    gradients.scale(1 / divisor);
  } else {
    const Tensor clip = apply(Op::Minimum, apply(Op::Div, Scalar(*max_norm), norm), Scalar(1.0));
    gradients.scale(apply(Op::Mul, clip, Scalar(1 / divisor)));
  }
  const auto found = norm.item<double>();
  return {std::isfinite(found), found};
}

void SumSet::stamp() {
  for (std::size_t i = 0; i < leaves_.size(); ++i) members_[i].leaf_seen = Revision::of(leaves_[i]);
  stamp_sums();
}

void SumSet::stamp_sums() {
  for (Member& each : members_) each.sum_seen = each.sum->revision();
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

PartialSum SumSet::partial_sum(std::size_t i) const {
  const Tensor& compensation = members_[i].policy.compensation;
  if (compensation.defined()) claim(compensation);
  return {members_[i].sum->value(), compensation};
}

void SumSet::restore(std::size_t i, PartialSum part) {
  if (part.sum.defined()) members_[i].sum->restore(std::move(part.sum));
  members_[i].policy.compensation = std::move(part.compensation);
}

}  // namespace accrue::detail
