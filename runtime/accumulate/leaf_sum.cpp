// Writing a sum. leaf_sum.h has the overview.
#include "runtime/accumulate/leaf_sum.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/accumulate/add.h"
#include "runtime/accumulate/joined_products.h"
#include "runtime/accumulate/sum_batch.h"
#include "runtime/tensor/captured_memory.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

constexpr Outcome kFusedAtOnce{Action::Fused, "nothing can see the gradient apart"};

/// Whether a strided gradient is laid out as optimizers expect: like a dense leaf, else row-major.
bool has_leaf_layout(const TensorImpl& grad, const TensorImpl& leaf) {
  if (!leaf.dense) return grad.contiguous;
  return same_layout(leaf.sizes, leaf.strides, grad.strides) &&
         (grad.count == 0 ||
          std::find(grad.strides.begin(), grad.strides.end(), 0) == grad.strides.end());
}

/// Whether a node may yet read the memory of `sum`, as a saved tensor or as a gradient.
bool is_held_by_graph(const Tensor& sum) {
  if (!sum.defined()) return false;
  const TensorImpl& self = impl(sum);
  if (self.use_count() == 1 && self.storage.use_count() == 1) self.storage->set_in_graph(false);
  return self.storage->in_graph();
}

/// Null if `grad` can become the `grad()` of a leaf without a buffer as it is.
const char* why_not_adopt(const Tensor& grad, const TensorImpl& leaf, ScalarType type) {
  const TensorImpl& self = impl(grad);
  if (self.dtype != type) return "the gradient has a narrower type";
  if (const char* shared = obstacle(sharing(grad))) return shared;
  const bool suits =
      self.sparse ? impl(self.sparse->indices).contiguous && impl(self.sparse->values).contiguous
                  : has_leaf_layout(self, leaf);
  return suits ? nullptr : "the layout is not the leaf's";
}

}  // namespace

void LeafSum::add(Tensor& term, SumBatch* batch) {
  check_fits("the gradient", term);
  if (captured_memory) join_capture();
  if (const TensorImpl& given = impl(term); given.dtype != type_) {
    if (!holds(type_, given.dtype) || given.sparse || GradMode::is_enabled()) term = term.to(type_);
  }

  std::unique_lock lock(mutex_);
  if (batch && !batch->empty() && is_held_by_graph(value_.defined() ? value_ : buffer_)) {
    // One of the waiting terms may be this very memory.
    lock.unlock();
    batch->flush();
    lock.lock();
  }
  note_backward();
  if (!value_.defined()) return report(start(term));
  check_fits("grad()", value_);
  report(add_to_value(term, batch));
  if (impl(value_).sparse || has_leaf_layout(impl(value_), *leaf_)) return;

  const Shape strides = impl(value_).strides;
  lock.unlock();
  ACCRUE_WARN_ONCE(kAccumulateGrad, ": the gradient of ", Describe{leaf()}, " has strides ",
                   strides, ", but the leaf's layout is ", leaf_->strides,
                   ". It is right, but slower to apply.");
}

/// Uninitialised memory for the sum.
Tensor LeafSum::new_memory() const {
  if (buffer_.defined() && !GradMode::is_enabled()) {
    claim(buffer_);
    return alias(impl(buffer_));
  }
  return leaf_->dense ? allocate_like(kAccumulateGrad, *leaf_, type_)
                      : allocate(kAccumulateGrad, leaf_->sizes, type_, leaf_->device);
}

void LeafSum::start_with(Tensor first) {
  value_ = std::move(first);
  if (policy()) policy()->compensation.reset();
  if (leaf_->device.is_cpu()) return;
  if (const std::string_view label = leaf().label(); !label.empty()) {
    label_memory(value_, concat({label, ".grad"}));
  }
}

Outcome LeafSum::start(const Tensor& term) {
  const char* reason = GradMode::is_enabled() ? "create_graph records the copy"
                       : buffer_.defined()    ? "the leaf has a gradient buffer"
                                              : why_not_adopt(term, *leaf_, type_);
  if (!reason) {
    impl(term).storage->set_in_graph(false);
    start_with(alias(impl(term)));
    return {Action::Adopted, "nothing else can see the memory"};
  }
  if (!term.is_sparse()) {
    start_with(new_memory().copy_(term));
  } else {
    start_with(buffer_.defined() ? new_memory().zero_().add_(term) : term.clone());
  }
  return {Action::Copied, reason};
}

Outcome LeafSum::add_to_value(const Tensor& term, SumBatch* batch) {
  catch_up();
  before_write(impl(value_));
  claim(value_);
  const TensorImpl& sum = impl(value_);
  if (GradMode::is_enabled()) {
    value_ = value_ + term;
    return {Action::AddedToCopy, kRecording};
  }
  if (sum.sparse && !term.is_sparse()) {
    start_with(new_memory().copy_(term).add_(value_));
    return {Action::AddedToCopy, "grad() was sparse, and the gradient is dense"};
  }
  if (!rounds_to_nearest() && !sum.sparse && sum.dtype == type_) {
    return add_with_rounding(term.to_dense().to(type_));
  }
  if (batch && SumBatch::takes(impl(term)) && can_defer(impl(term))) {
    batch->push(*this, term);
    return {Action::AddedInPlace, "the leaf had a grad(); small gradients share a launch"};
  }
  if (can_add_directly(sum, impl(term))) {
    sum.storage->bump_version();
    add_directly(kAccumulateGrad, sum, impl(term));
  } else {
    value_.add_(term);
  }
  return {Action::AddedInPlace, "the leaf had a grad()"};
}

Outcome LeafSum::add_with_rounding(const Tensor& term) {
  SumPolicy& how = *policy();
  const Tensor apart = may_overlap(impl(value_), impl(term)) ? term.clone() : term;
  impl(value_).storage->bump_version();
  if (how.rounding == SumPolicy::Rounding::Stochastic) {
    launch(kAccumulateGrad, Op::StochasticAdd, {operand(value_)}, {operand(apart)}, how.ticket);
    how.ticket.call += std::int64_t{1} << 28;  // A micro-batch may have several passes.
    return {Action::AddedInPlace, "the window rounds stochastically"};
  }
  // The leaf may have been converted or moved since the last addition.
  if (const Tensor& lost = how.compensation; !lost.defined() || lost.dtype() != type_ ||
                                             lost.device() != leaf_->device ||
                                             lost.sizes() != leaf_->sizes) {
    how.compensation = zeros_like(value_);
  }
  claim(how.compensation);
  launch(kAccumulateGrad, Op::KahanAdd, {operand(value_), operand(how.compensation)},
         {operand(apart)});
  return {Action::AddedInPlace, "the window keeps a Kahan sum"};
}

/// Whether the accumulation kernel can add the term, at a moment that no node could notice.
bool LeafSum::can_defer(const TensorImpl& term) const {
  return value_.defined() && rounds_to_nearest() && can_add_directly(impl(value_), term) &&
         !is_held_by_graph(value_);
}

bool LeafSum::add_at_source(const Contribution& contribution) {
  if (captured_memory) join_capture();
  if (!contribution.can_write(type_)) return false;
  const std::lock_guard lock(mutex_);
  if (!rounds_to_nearest()) return false;
  if (const Tensor& existing = value_.defined() ? value_ : buffer_; existing.defined()) {
    const TensorImpl& sum = impl(existing);
    if (!sum.dense || sum.dtype != type_ || sum.device != leaf_->device ||
        IntArrayRef(sum.sizes) != leaf_->sizes || !has_leaf_layout(sum, *leaf_) ||
        is_held_by_graph(existing) || contribution.reads(sum)) {
      return false;
    }
  }

  note_backward();
  if (value_.defined()) {
    report(add_to_value(contribution));
    return true;
  }
  Tensor first = new_memory();
  impl(first).storage->bump_version();
  contribution.write(first, /*add=*/false);
  start_with(std::move(first));
  report(kFusedAtOnce);
  return true;
}

Outcome LeafSum::add_to_value(const Contribution& contribution) {
  const TensorImpl& sum = impl(value_);
  claim(value_);
  sum.storage->bump_version();
  const bool joins = JoinedProducts::suits(contribution, sum);
  // When a narrow sum rounds changes its bits, and a window must not depend on being read or saved.
  if (joins && sum.device.is_cpu() && (sum.dtype == kFloat32 || !policy()) &&
      sharing(value_) == Sharing::None && !sum.storage->is_exposed()) {
    JoinedProducts::add(value_, contribution);
    return {Action::Fused, "small products are joined across micro-batches"};
  }
  JoinedProducts::make_way(value_, contribution);
  contribution.write(sum.has_pending ? alias(sum) : value_, /*add=*/true, /*chained=*/joins);
  return kFusedAtOnce;
}

void LeafSum::add_retained(const Tensor& term) {
  const std::lock_guard lock(mutex_);
  if (!leaf_) return;
  const bool first = !value_.defined();
  if (!first) claim(value_);
  value_ = first ? term.clone() : value_.add(term);
  if (!trace::is_on()) return;
  trace::note_sum(concat({"grad of ", term.dtype(), " ", term.sizes()}), true,
                  first ? Action::Copied : Action::AddedToCopy, "retain_grad keeps its own copy",
                  current_stream(term.device()));
}

void LeafSum::keep_for_caller() {
  const std::lock_guard lock(mutex_);
  if (!value_.defined()) return;
  keep_if_away(value_, current_stream(value_.device()), Purpose::CallerResult);
}

void LeafSum::check_fits(const char* what, const Tensor& gradient) const {
  const TensorImpl& self = impl(gradient);
  ACCRUE_CHECK(IntArrayRef(self.sizes) == leaf_->sizes && self.device == leaf_->device,
               kAccumulateGrad, ": ", what, " is ", Describe{gradient}, ", but the leaf is ",
               Describe{leaf()}, ".");
}

void LeafSum::join_capture() {
  if (captured_memory->is_own(*leaf_)) return;
  ACCRUE_CHECK(in_capture != InCapture::No, kAccumulateGrad, ": inside a capture, ",
               Describe{leaf()},
               " gets a gradient, but is not one of the Accumulator's parameters. List it, or stop "
               "it requiring grad.");
  in_capture = InCapture::Reached;
}

void LeafSum::report(Outcome outcome) const {
  if (!trace::is_on()) [[likely]]
    return;
  const std::string_view label = leaf().label();
  trace::note_sum(label.empty() ? concat({"grad of ", leaf_->dtype, " ", leaf_->sizes})
                                : concat({label, ".grad"}),
                  true, outcome.action, outcome.reason, current_stream(leaf_->device));
}

void LeafSum::clear(bool set_to_none) {
  constexpr const char* kOp = "zero_grad";
  ++sums_accessed;
  note_use_by(kOp);
  ordered_.reset();
  if (policy()) policy()->compensation.reset();
  if (set_to_none || !value_.defined()) return value_.reset();
  JoinedProducts::drop(value_);

  if (const TensorImpl& old = impl(value_); old.sparse) {
    Shape no_rows = old.sizes;
    no_rows[0] = 0;
    value_ = make_sparse(kOp, old.sizes, allocate(kOp, {0}, kInt64, old.device),
                         allocate(kOp, no_rows, old.dtype, old.device), true);
    return;
  }
  if (buffer_.defined() && !value_.is_alias_of(buffer_)) value_ = alias(impl(buffer_));
  if (value_.requires_grad()) value_ = value_.detach();
  if (const TensorImpl& old = impl(value_); !old.dense && overlaps_itself(old.sizes, old.strides)) {
    value_ = allocate_like(kOp, *leaf_, old.dtype);
  }
  before_write(impl(value_));
  fill(kOp, value_, 0);
  impl(value_).storage->bump_version();
}

void LeafSum::assign(const Tensor& values) {
  const NoGradGuard no_grad;
  if (!value_.defined() || value_.is_sparse()) start_with(new_memory());
  claim(value_);
  value_.copy_(values);
}

void LeafSum::restore(Tensor saved) {
  const NoGradGuard no_grad;
  const bool suits = saved.is_sparse() || has_leaf_layout(impl(saved), *leaf_);
  suits && !buffer_.defined() ? start_with(std::move(saved)) : assign(saved.to_dense());
}

const TensorImpl& LeafSum::elements() {
  catch_up();
  const auto numbers = [&]() -> const TensorImpl& {
    const TensorImpl& whole = impl(value_);
    return whole.sparse ? impl(whole.sparse->values) : whole;
  };
  if (const TensorImpl& whole = impl(value_); whole.sparse && !whole.sparse->coalesced) {
    const Revision before = revision();
    *whole.sparse = *impl(value_.coalesce()).sparse;
    before_coalescing_ = before;
    once_coalesced_ = Revision::of(value_);
  }
  if (!numbers().dense && overlaps_itself(numbers().sizes, numbers().strides)) unshare();
  return numbers();
}

void LeafSum::release() noexcept {
  Tensor dropped;  // Dies after the lock is released.
  const std::lock_guard lock(mutex_);
  leaf_ = nullptr;
  dropped = std::move(value_);
}

}  // namespace accrue::detail
