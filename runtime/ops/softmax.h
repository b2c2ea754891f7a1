// The parts of softmax that losses and attention use.
#pragma once

#include <accrue/ops.h>

#include <cstddef>

#include "runtime/graph/input_grads.h"

namespace accrue::detail {

/// log_softmax along `dim` as a `dtype`, without history.
Tensor log_softmax_values(const char* op, const Tensor& x, std::size_t dim, ScalarType dtype);

/// Fills in the gradient of log_softmax's operand, from its result and the result's gradient.
void log_softmax_backward(const char* op, const Tensor& grad, const Tensor& result, std::size_t dim,
                          InputGrads& grads);

/// softmax along the last dimension, except that a row of -inf gives zeros.
Tensor safe_softmax(const char* op, const Tensor& x);

}  // namespace accrue::detail
