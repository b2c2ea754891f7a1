// The gradients of a fused operation, taken from its composite.
#pragma once

#include "runtime/core/function_ref.h"
#include "runtime/graph/input_grads.h"

namespace accrue::detail {

/// For a formula whose kernel cannot serve, as in a pass that is itself recorded. Runs `composite`
/// on `operands`, and fills `grads` with their gradients, given the gradient `grad` of its result.
///
/// `operands` has one tensor, which may be undefined, for each edge of the node. Any tensors at
/// which the gradients are the same will do. Floating ones reach `composite` in float32 or wider,
/// and their gradients are left so.
void differentiate(const Tensor& grad, InputGrads& grads, TensorList operands,
                   FunctionRef<Tensor(TensorList)> composite);

}  // namespace accrue::detail
