// What each fused operation means, written once in public operations.
//
// The kernels are only the fast path. differentiate() takes gradients from these wherever no kernel
// can give them, and the tests hold the kernels of every back end to them. They check nothing, and
// round at each step: pass floating operands of one type, float32 or wider.
#pragma once

#include <accrue/tensor.h>

namespace accrue::detail::composite {

Tensor gelu(const Tensor& x);
Tensor gelu_tanh(const Tensor& x);

/// Over the last `rank` dimensions. `weight` and `bias` may be undefined.
Tensor layer_norm(const Tensor& x, std::size_t rank, const Tensor& weight, const Tensor& bias,
                  double eps);

}  // namespace accrue::detail::composite
