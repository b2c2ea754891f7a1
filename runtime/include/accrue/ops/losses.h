// Losses beyond those of ops.h. Each is computed in float32 or wider, and its operands broadcast
// unless noted.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

namespace Reduction {
enum Reduction { None, Mean, Sum };
}

Tensor l1_loss(const Tensor& input, const Tensor& target, std::int64_t reduction = Reduction::Mean);
/// With d = |input - target|: 0.5 * d * d / beta where d < beta, and d - 0.5 * beta elsewhere.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      std::int64_t reduction = Reduction::Mean, double beta = 1);
/// delta * smooth_l1_loss, with `delta` as its `beta`.
Tensor huber_loss(const Tensor& input, const Tensor& target,
                  std::int64_t reduction = Reduction::Mean, double delta = 1);
/// `input` and `target` hold probabilities, and must have the same shape. Logarithms are clamped to
/// at least -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const std::optional<Tensor>& weight = {},
                            std::int64_t reduction = Reduction::Mean);
/// binary_cross_entropy of sigmoid(input), computed so that it is stable for any input.
/// `pos_weight` multiplies the term for positive targets.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const std::optional<Tensor>& weight = {},
                                        const std::optional<Tensor>& pos_weight = {},
                                        std::int64_t reduction = Reduction::Mean);
/// target * (log(target) - input). With `log_target`, `target` holds logarithms too.
Tensor kl_div(const Tensor& input, const Tensor& target, std::int64_t reduction = Reduction::Mean,
              bool log_target = false);

}  // namespace accrue
