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

}  // namespace accrue::nn::functional
