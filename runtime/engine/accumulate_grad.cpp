#include "runtime/engine/accumulate_grad.h"

#include <accrue/ops.h>

#include <algorithm>
#include <limits>

#include "runtime/engine/outcome.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/stream_use.h"

namespace accrue {

using namespace detail;

namespace {

constexpr const char* kAccumulateGrad = "AccumulateGrad";

/// Whether a strided gradient is laid out as optimizers expect: like a dense leaf, else row-major.
bool has_leaf_layout(const TensorImpl& grad, const TensorImpl& leaf) {
  if (!leaf.dense) return grad.contiguous;
  return same_layout(leaf.sizes, leaf.strides, grad.strides) &&
         (grad.count == 0 ||
          std::find(grad.strides.begin(), grad.strides.end(), 0) == grad.strides.end());
}

void label_grad(const Tensor& grad, const GradState& state) {
  if (!impl(grad).device.is_cpu() && !state.label.empty())
    label_memory(grad, state.label + ".grad");
}

/// Uninitialised memory for a leaf's first gradient.
Tensor first_grad(const TensorImpl& leaf, const GradState& state) {
  if (state.buffer.defined() && !grad_mode) {
    claim(state.buffer);
    return alias(impl(state.buffer));
  }
  return leaf.dense ? allocate_like(kAccumulateGrad, leaf, grad_dtype(leaf))
                    : allocate(kAccumulateGrad, leaf.sizes, grad_dtype(leaf), leaf.device);
}

void report(Outcome outcome, const TensorImpl& leaf, const GradState& state) {
  if (!trace::is_on()) [[likely]]
    return;
  trace::note_sum(state.label.empty() ? concat({"grad of ", leaf.dtype, " ", leaf.sizes})
                                      : state.label + ".grad",
                  true, outcome.action, outcome.reason, current_stream(leaf.device));
}

/// Null if `grad` can become the leaf's `grad()` as it is.
const char* why_not_adopt(const Tensor& grad, const TensorImpl& leaf, const GradState& state) {
  if (grad_mode) return "create_graph records the copy";
  if (state.buffer.defined()) return "the leaf has a gradient buffer";
  if (const char* shared = obstacle(sharing(grad))) return shared;
  const TensorImpl& self = impl(grad);
  const bool suits =
      self.sparse ? impl(self.sparse->indices).contiguous && impl(self.sparse->values).contiguous
                  : has_leaf_layout(self, leaf);
  return suits ? nullptr : "the layout is not the leaf's";
}

Outcome start_sum(Tensor& total, const Tensor& grad, const TensorImpl& leaf,
                  const GradState& state) {
  const char* reason = why_not_adopt(grad, leaf, state);
  if (!reason) {
    total = alias(impl(grad));
  } else if (!grad.is_sparse()) {
    total = first_grad(leaf, state).copy_(grad);
  } else {
    total = state.buffer.defined() ? first_grad(leaf, state).zero_().add_(grad) : grad.clone();
  }
  label_grad(total, state);
  return reason ? Outcome{Action::Copied, reason}
                : Outcome{Action::Adopted, "nothing else can see the memory"};
}

Outcome add_carefully(const Tensor& total, const Tensor& grad, Summation& how) {
  const Tensor term = may_overlap(impl(total), impl(grad)) ? grad.clone() : grad;
  impl(total).storage->bump_version();
  if (how.kind == Summation::Stochastic) {
    launch(kAccumulateGrad, Op::StochasticAdd, {operand(total)}, {operand(term)}, how.ticket);
    return {Action::AddedInPlace, "the window rounds stochastically"};
  }
  if (!how.compensation.defined()) how.compensation = zeros_like(total);
  claim(how.compensation);
  launch(kAccumulateGrad, Op::KahanAdd, {operand(total), operand(how.compensation)},
         {operand(term)});
  return {Action::AddedInPlace, "the window keeps a Kahan sum"};
}

Outcome continue_sum(Tensor& total, const Tensor& grad, const TensorImpl& leaf, GradState& state) {
  claim(total);
  if (grad_mode) {
    total = total + grad;
    return {Action::AddedToCopy, kRecording};
  }
  if (total.is_sparse() && !grad.is_sparse()) {
    total = first_grad(leaf, state).copy_(grad).add_(total);
    label_grad(total, state);
    return {Action::AddedToCopy, "grad() was sparse, and the gradient is dense"};
  }
  if (state.summation.kind != Summation::Plain && !total.is_sparse() &&
      total.dtype() == grad.dtype()) {
    return add_carefully(total, grad.to_dense(), state.summation);
  }
  total.add_(grad);
  return {Action::AddedInPlace, "the leaf had a grad()"};
}

void check_matches(const char* what, const Tensor& grad, const Tensor& leaf) {
  ACCRUE_CHECK(
      IntArrayRef(impl(grad).sizes) == impl(leaf).sizes && impl(grad).device == impl(leaf).device,
      kAccumulateGrad, ": ", what, " is ", Describe{grad}, ", but the leaf is ", Describe{leaf},
      ".");
}

/// Returns whether the sum has a layout that will slow an optimizer down.
bool accumulate(const Tensor& variable, GradState& state, const Tensor& grad) {
  const TensorImpl& leaf = impl(variable);
  const std::lock_guard lock(state.grad->mutex);
  Tensor& total = state.grad->value;
  if (!total.defined()) {
    report(start_sum(total, grad, leaf, state), leaf, state);
    return false;
  }
  check_matches("grad()", total, variable);
  report(continue_sum(total, grad, leaf, state), leaf, state);
  return !total.is_sparse() && !has_leaf_layout(impl(total), leaf);
}

/// Whether `target` can change now, rather than when the leaf's accumulator runs.
bool can_write_early(const Tensor& target, const TensorImpl& leaf, ScalarType type,
                     std::initializer_list<const Tensor*> operands) {
  const TensorImpl& self = impl(target);
  if (!self.dense || self.dtype != type || self.device != leaf.device ||
      IntArrayRef(self.sizes) != leaf.sizes || !has_leaf_layout(self, leaf)) {
    return false;
  }
  if (self.use_count() == 1 && self.storage.use_count() == 1) self.storage->set_in_graph(false);
  return !self.storage->in_graph() &&
         std::none_of(operands.begin(), operands.end(),
                      [&](const Tensor* each) { return may_overlap(self, impl(*each)); });
}

}  // namespace

bool detail::write_into_leaf(const Node& accumulator, ScalarType type,
                             std::initializer_list<const Tensor*> operands, GradWriter writer) {
  const TensorImpl& leaf = leaf_of(accumulator);
  const InputMetadata& expected = detail::state(accumulator).inputs[0];
  const ScalarType sum_type = grad_dtype(leaf);
  if (!leaf.wants_grad || (sum_type != type && sum_type != compute_type(type)) ||
      IntArrayRef(leaf.sizes) != expected.sizes || leaf.device != expected.stream.device()) {
    return false;
  }
  const GradState& state = *find_grad_state(leaf);
  const std::lock_guard lock(state.grad->mutex);
  if (state.summation.kind != Summation::Plain) return false;
  Tensor& total = state.grad->value;
  const Tensor& existing = total.defined() ? total : state.buffer;
  if (existing.defined() && !can_write_early(existing, leaf, sum_type, operands)) return false;

  const bool add = total.defined();
  if (add) claim(total);
  const Tensor fresh = add ? Tensor() : first_grad(leaf, state);
  const Tensor& target = add ? total : fresh;
  impl(target).storage->bump_version();
  writer(target, add);
  if (!add) {
    total = fresh;
    label_grad(total, state);
  }
  report({Action::Fused, "nothing can see the gradient apart"}, leaf, state);
  return true;
}

namespace autograd {

AccumulateGrad::AccumulateGrad(Tensor leaf)
    : Node(Builtin{kAccumulateGrad}), variable(std::move(leaf)) {
  TensorImpl& self = defined_impl(kAccumulateGrad, variable);
  grad_state(self);
  add_input(*this, self, grad_dtype(self));
  state(*this).is_accumulator = true;
  state(*this).sequence_nr = std::numeric_limits<std::uint64_t>::max();
}

AccumulateGrad::~AccumulateGrad() {
  GradState& leaf = *find_grad_state(leaf_of(*this));
  const std::lock_guard lock(leaf.accumulator_lock);
  if (leaf.accumulator == this) leaf.accumulator = nullptr;
}

variable_list AccumulateGrad::apply(variable_list&& grads) {
  ACCRUE_CHECK(grads.size() == 1, kAccumulateGrad, ": takes 1 gradient, not ", grads.size(), ".");
  Tensor grad = std::move(grads[0]);
  InputGrads none(*this, nullptr);
  run(&grad, none);
  return {};
}

void AccumulateGrad::run(Tensor* grads, InputGrads& /*results*/) {
  Tensor& grad = grads[0];
  const TensorImpl& leaf = leaf_of(*this);
  GradState& leaf_state = *find_grad_state(leaf);
  ACCRUE_CHECK(!variable.grad_fn(), kAccumulateGrad, ": the leaf ", Describe{variable},
               " has been moved into the graph's interior by ", name_of(*variable.grad_fn()),
               " since the forward pass used it.");
  if (grad.defined() && leaf.wants_grad) {
    check_matches("the gradient", grad, variable);
    if (grad.dtype() != grad_dtype(leaf)) grad = grad.to(grad_dtype(leaf));
    if (accumulate(variable, leaf_state, grad)) {
      ACCRUE_WARN_ONCE(kAccumulateGrad, ": the gradient of ", Describe{variable}, " has strides ",
                       variable.grad().strides(), ", but the leaf's layout is ", leaf.strides,
                       ". It is right, but slower to apply.");
    }
  }
  leaf_state.post_accumulate_hooks.for_each([&](const auto& hook) { hook(variable); });
}

}  // namespace autograd
}  // namespace accrue
