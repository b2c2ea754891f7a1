// AccumulateGrad: the graph's node for a leaf, where backward adds to the leaf's `grad()`.
//
// A leaf that is used several times gets several gradients in one pass. The node's InputBuffer sums
// those first, so the node runs once in a pass, with one term, and does `grad() += term`. Nothing
// here clears `grad()`, which is how gradients accumulate over micro-batches.
//
// The node only decides when the addition happens. The leaf's LeafSum owns `grad()`, and decides
// whether to adopt, copy or add the term: see runtime/accumulate/leaf_sum.h. Three things follow
// from doing that quickly:
//
// - The term may be undefined although the leaf was used, because the producing kernel has already
//   added into `grad()` (see at_source.h). The node still runs, for the leaf's hooks.
// - On a device, a small term may wait in the pass's SumBatch to share a kernel launch with others,
//   but only if no hook or `on_complete` callback is about to read this `grad()`.
// - The node has the highest sequence number, so it runs as soon as it is ready and its term is
//   freed early.
//
// Graphs own the node and the node owns the leaf. The leaf keeps only a plain pointer back, which
// the destructor clears.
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
