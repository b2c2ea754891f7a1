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
Tensor silu(const Tensor& x);

/// Over the last `rank` dimensions. `weight` and `bias` may be undefined. Without `centres`, this
/// is RMS norm.
Tensor layer_norm(const Tensor& x, std::size_t rank, const Tensor& weight, const Tensor& bias,
                  double eps, bool centres = true);

/// Of a [samples, channels, ...], over each of a sample's `groups`, or if that is 0 over each
/// channel of all samples. `weight` and `bias` may be undefined. If `mean` and `variance` are
/// defined, they take the place of the channels' own.
Tensor channel_norm(const Tensor& x, std::int64_t groups, const Tensor& weight, const Tensor& bias,
                    double eps, const Tensor& mean = {}, const Tensor& variance = {});

Tensor rotary(const Tensor& x, const Tensor& cos, const Tensor& sin);

/// `mask` and `kept`, which holds dropout's factor for each score, may be undefined.
Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& mask,
                 bool causal, double scale, const Tensor& kept);

/// The log-probability of each row's label, or 0 where that is `skip`.
Tensor pick_log_softmax(const Tensor& logits, const Tensor& labels, std::int64_t skip);

}  // namespace accrue::detail::composite
