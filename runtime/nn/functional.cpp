// Layers and losses as functions that take options.
#include <accrue/nn/functional.h>

#include "runtime/nn/padding.h"
#include "runtime/ops/internal.h"

namespace accrue::nn {

GELUOptions& GELUOptions::approximate(std::string_view kind) {
  ACCRUE_CHECK(kind == "none" || kind == "tanh", "GELUOptions: approximate is \"", kind,
               "\", but must be \"none\" or \"tanh\".");
  tanh_ = kind == "tanh";
  return *this;
}

namespace functional {
namespace {

std::int64_t code(LossReduction reduction) { return static_cast<std::int64_t>(reduction); }

}  // namespace

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return accrue::linear(input, weight, bias);
}

Tensor embedding(const Tensor& input, const Tensor& weight, const EmbeddingFuncOptions& options) {
  const std::int64_t rows = weight.defined() && weight.dim() > 0 ? weight.size(0) : 0;
  return accrue::embedding(weight, input,
                           detail::padding_row("embedding", options.padding_idx(), rows),
                           options.scale_grad_by_freq(), options.sparse());
}

Tensor layer_norm(const Tensor& input, const LayerNormFuncOptions& options) {
  return accrue::layer_norm(input, options.normalized_shape(), options.weight(), options.bias(),
                            options.eps());
}

Tensor dropout(const Tensor& input, const DropoutFuncOptions& options) {
  return accrue::dropout(input, options.p(), options.training());
}

Tensor relu(const Tensor& input, const ReLUFuncOptions& options) {
  return options.inplace() ? input.relu_() : input.relu();
}

Tensor gelu(const Tensor& input, const GELUFuncOptions& options) {
  return accrue::gelu(input, options.approximate());
}

Tensor softmax(const Tensor& input, const SoftmaxFuncOptions& options) {
  return input.softmax(options.dim(), options.dtype());
}

Tensor log_softmax(const Tensor& input, const LogSoftmaxFuncOptions& options) {
  return input.log_softmax(options.dim(), options.dtype());
}

Tensor mse_loss(const Tensor& input, const Tensor& target, const MSELossFuncOptions& options) {
  if (input.defined() && target.defined() && input.sizes() != target.sizes()) {
    ACCRUE_WARN_ONCE("mse_loss: the input has sizes ", input.sizes(), " and the target ",
                     target.sizes(), ". Broadcasting them is seldom what is meant.");
  }
  return accrue::mse_loss(input, target, code(options.reduction()));
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossFuncOptions& options) {
  return detail::nll_loss_nd(input, target, options.weight(), code(options.reduction()),
                             options.ignore_index());
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyFuncOptions& options) {
  return cross_entropy_loss(input, target, options.weight(), code(options.reduction()),
                            options.ignore_index());
}

}  // namespace functional
}  // namespace accrue::nn
