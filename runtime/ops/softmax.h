// The parts of softmax that losses and attention use.
#pragma once

#include <accrue/ops.h>

#include <cstddef>

namespace accrue::detail {

/// The gradient of log_softmax's operand, from its result and the result's gradient.
Tensor log_softmax_gradient(const char* op, const Tensor& grad, const Tensor& result,
                            std::size_t dim);

/// softmax along the last dimension, except that a row of -inf gives zeros.
Tensor safe_softmax(const char* op, const Tensor& x);

}  // namespace accrue::detail
