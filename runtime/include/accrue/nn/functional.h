// Layers and losses as functions that take options. ops.h describes what each computes.
#pragma once

#include <accrue/nn/options.h>

namespace accrue::nn::functional {

/// On CUDA, cuda::set_allow_tf32 lowers its precision in float32.
Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
/// The indices come first here, and second in accrue::embedding.
Tensor embedding(const Tensor& input, const Tensor& weight,
                 const EmbeddingFuncOptions& options = {});
Tensor layer_norm(const Tensor& input, const LayerNormFuncOptions& options);
Tensor dropout(const Tensor& input, const DropoutFuncOptions& options = {});
/// Zeroes whole channels of an input of shape [N, C, H, W] or [N, C, L].
Tensor dropout2d(const Tensor& input, const Dropout2dFuncOptions& options = {});
/// input / max(norm(input, p, dim), eps).
Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options = {});
Tensor cosine_similarity(const Tensor& a, const Tensor& b,
                         const CosineSimilarityFuncOptions& options = {});
Tensor relu(const Tensor& input, const ReLUFuncOptions& options = {});
Tensor gelu(const Tensor& input, const GELUFuncOptions& options = {});
Tensor softmax(const Tensor& input, const SoftmaxFuncOptions& options);
Tensor log_softmax(const Tensor& input, const LogSoftmaxFuncOptions& options);

Tensor mse_loss(const Tensor& input, const Tensor& target, const MSELossFuncOptions& options = {});
/// `input` holds log-probabilities, and `target` int64 labels.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossFuncOptions& options = {});
/// `input` holds logits, and `target` int64 labels.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyFuncOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossFuncOptions& options = {});
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossFuncOptions& options = {});
Tensor huber_loss(const Tensor& input, const Tensor& target,
                  const HuberLossFuncOptions& options = {});
Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivFuncOptions& options = {});
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyFuncOptions& options = {});
Tensor binary_cross_entropy_with_logits(
    const Tensor& input, const Tensor& target,
    const BinaryCrossEntropyWithLogitsFuncOptions& options = {});

}  // namespace accrue::nn::functional
