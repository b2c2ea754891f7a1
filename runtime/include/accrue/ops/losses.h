// More losses. Each is computed in float32 or wider, and its operands broadcast unless noted.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

namespace Reduction {
enum Reduction { None, Mean, Sum };
}

Tensor l1_loss(const Tensor& input, const Tensor& target, std::int64_t reduction = Reduction::Mean);
/// Half the squared distance over `beta` within `beta` of the target, and linear beyond.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      std::int64_t reduction = Reduction::Mean, double beta = 1);
/// `delta` times smooth_l1_loss with that beta.
Tensor huber_loss(const Tensor& input, const Tensor& target,
                  std::int64_t reduction = Reduction::Mean, double delta = 1);
/// `input` and `target` hold probabilities, in one shape. Logarithms stop at -100.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const std::optional<Tensor>& weight = {},
                            std::int64_t reduction = Reduction::Mean);
/// The same of sigmoid(input), but accurate for every input. `pos_weight` scales the term for a
/// target of 1.
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const std::optional<Tensor>& weight = {},
                                        const std::optional<Tensor>& pos_weight = {},
                                        std::int64_t reduction = Reduction::Mean);
/// target * (log(target) - input). With `log_target`, `target` holds logarithms too.
Tensor kl_div(const Tensor& input, const Tensor& target, std::int64_t reduction = Reduction::Mean,
              bool log_target = false);

}  // namespace accrue
