// The methods of Tensor that concern its history and its gradient.
#include "runtime/graph/grad_state.h"

#include "runtime/core/no_destroy.h"
#include "runtime/graph/view.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {

using namespace detail;

namespace {

constinit const NoDestroy<NodePtr> kNoGradFn;
constinit const NoDestroy<Tensor> kNoGrad;

TensorImpl& leaf_impl(const char* op, const Tensor& tensor) {
  TensorImpl& self = defined_impl(op, tensor);
  ACCRUE_CHECK(tensor.is_leaf(), op, ": ", Describe{tensor}, " is not a leaf: it was made by ",
               name_of(*self.grad_fn), ". Call detach() first.");
  return self;
}

void check_differentiable(const char* op, ScalarType type) {
  ACCRUE_CHECK(isFloatingType(type), op, ": gradients need a floating type, not ", type, ".");
}

/// Makes the next use of a leaf create a new accumulator, for its new shape or device.
void forget_accumulator(const TensorImpl& leaf) {
  if (GradState* state = find_grad_state(leaf)) {
    const std::lock_guard lock(state->accumulator_lock);
    state->accumulator = nullptr;
  }
}

}  // namespace

GradState& detail::make_grad_state(TensorImpl& tensor) {
  GradState* state = nullptr;
  auto fresh = std::make_unique<GradState>(tensor);
  return tensor.grad_state.compare_exchange_strong(state, fresh.get()) ? *fresh.release() : *state;
}

void detail::release_grad_state(GradState* state) noexcept {
  state->sum->release();
  delete state;
}

LeafSum& detail::leaf_sum(const Tensor& tensor) { return *grad_state(impl(tensor)).sum; }

void detail::retype_accumulator(const TensorImpl& leaf, ScalarType type) {
  GradState& state = *find_grad_state(leaf);
  const std::lock_guard lock(state.accumulator_lock);
  if (state.accumulator) detail::state(*state.accumulator).inputs[0].dtype = type;
}

bool Tensor::requires_grad() const { return needs_grad(*this); }

const Tensor& Tensor::requires_grad_(bool on) const {
  if (on && requires_grad()) return *this;
  TensorImpl& self = leaf_impl("requires_grad_", *this);
  if (on) {
    check_differentiable("requires_grad_", self.dtype);
    // Its history starts here, so it stops following its base.
    unlink_view(self, ViewKind::Plain);
  }
  self.wants_grad = on;
  return *this;
}

bool Tensor::is_leaf() const { return !grad_fn(); }

const autograd::NodePtr& Tensor::grad_fn() const {
  return defined() ? refresh_view(*this).grad_fn : *kNoGradFn;
}

std::uint32_t Tensor::output_nr() const { return defined() ? refresh_view(*this).output_nr : 0; }

const Tensor& Tensor::grad() const {
  ++sums_accessed;
  const TensorImpl& self = defined_impl("grad", *this);
  const GradState* state = find_grad_state(self);
  if (self.grad_fn && (!state || (state->retainer == 0 && !state->sum->value().defined()))) {
    warn({"grad: ", Describe{*this},
          " is not a leaf, so backward gives it no gradient. Call "
          "retain_grad() first, or ask the leaf that it was made from."});
  }
  return state ? state->sum->value() : *kNoGrad;
}

Tensor& Tensor::mutable_grad() const {
  ++sums_accessed;
  return grad_state(defined_impl("mutable_grad", *this)).sum->value();
}

ScalarType Tensor::grad_dtype() const {
  const TensorImpl& self = defined_impl("grad_dtype", *this);
  const GradState* state = find_grad_state(self);
  return state ? state->sum->type() : self.dtype;
}

const Tensor& Tensor::set_grad_dtype(ScalarType type) const {
  constexpr const char* kOp = "set_grad_dtype";
  TensorImpl& self = leaf_impl(kOp, *this);
  check_differentiable(kOp, type);
  grad_state(self).sum->set_type(kOp, type);
  return *this;
}

const Tensor& Tensor::set_grad_buffer(const Tensor& buffer) const {
  constexpr const char* kOp = "set_grad_buffer";
  TensorImpl& self = leaf_impl(kOp, *this);
  if (buffer.defined()) {
    const TensorImpl& given = floating_impl(kOp, buffer);
    ACCRUE_CHECK(buffer.sizes() == sizes() && given.device == self.device, kOp, ": the buffer ",
                 Describe{buffer}, " does not have the shape and device of ", Describe{*this}, ".");
    ACCRUE_CHECK(!overlaps_itself(given.sizes, given.strides), kOp,
                 ": elements of the buffer share memory, with shape ", given.sizes, " and strides ",
                 given.strides, ".");
    ACCRUE_CHECK(self.sparse || !may_overlap(given, self), kOp, ": the buffer overlaps ",
                 Describe{*this}, " itself.");
  }
  grad_state(self).sum->set_buffer(buffer);
  return *this;
}

void Tensor::set_data(const Tensor& source) const {
  constexpr const char* kOp = "set_data";
  TensorImpl& self = leaf_impl(kOp, *this);
  const TensorImpl& data = defined_impl(kOp, source);
  if (&data == &self) return;
  if (self.wants_grad) check_differentiable(kOp, data.dtype);
  const GradState* state = find_grad_state(self);
  ACCRUE_CHECK(!state || !state->sum->own_buffer().defined() ||
                   (source.sizes() == sizes() && data.device == self.device),
               kOp, ": the gradient buffer of ", Describe{*this}, " does not suit ",
               Describe{source}, ". Remove the buffer first.");
  if (source.sizes() != sizes() || data.device != self.device) forget_accumulator(self);
  assign_data(self, data);
  unlink_view(self, ViewKind::Plain);
  if (state) state->sum->on_new_data();
  ++self.data_changes;
  ++self.history;
  if (!label().empty()) label_memory(*this, label());
}

std::string_view Tensor::label() const {
  const GradState* state = find_grad_state(defined_impl("label", *this));
  return state ? std::string_view(state->label) : std::string_view();
}

const Tensor& Tensor::set_label(std::string_view label) const {
  grad_state(defined_impl("set_label", *this)).label = label;
  label_memory(*this, this->label());
  return *this;
}

}  // namespace accrue
