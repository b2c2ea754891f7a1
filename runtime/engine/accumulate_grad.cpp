// The node at which a leaf's gradient ends. runtime/accumulate/leaf_sum.h says how it is summed.
#include <limits>

#include "runtime/graph/hooks.h"
#include "runtime/graph/input_grads.h"

namespace accrue {

using namespace detail;

namespace autograd {

AccumulateGrad::AccumulateGrad(Tensor leaf)
    : Node(Builtin{kAccumulateGrad}), variable(std::move(leaf)) {
  TensorImpl& self = defined_impl(kAccumulateGrad, variable);
  add_input(*this, self, grad_state(self).sum->type());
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

void AccumulateGrad::run(Tensor* grads, InputGrads& results) {
  const TensorImpl& leaf = leaf_of(*this);
  GradState& leaf_state = *find_grad_state(leaf);
  ACCRUE_CHECK(!variable.grad_fn(), kAccumulateGrad, ": the leaf ", Describe{variable},
               " has been moved into the graph's interior by ", name_of(*variable.grad_fn()),
               " since the forward pass used it.");
  LeafSum& sum = *leaf_state.sum;
  if (grads[0].defined() && leaf.wants_grad) {
    const bool may_wait =
        state(*this).has_stream && results.pass() && !sum.on_complete && !program_runs_at(*this);
    sum.add(grads[0], may_wait ? &results.pass()->batch() : nullptr);
  }
  leaf_state.post_accumulate_hooks.for_each([&](const auto& hook) { hook(variable); });
  if (sum.on_complete) sum.on_complete();
}

}  // namespace autograd
}  // namespace accrue
