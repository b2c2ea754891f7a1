// Layers and losses as functions that take options.
#include <accrue/nn/activations.h>
#include <accrue/nn/functional.h>

#include "runtime/nn/padding.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/promotion.h"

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

template <class Function>
Tensor maybe_in_place(const char* op, bool in_place, const Tensor& input, Function function) {
  return in_place ? detail::assign(op, input, function) : function(input);
}

template <class Function>
Tensor drop(const char* op, const Tensor& input, const DropoutFuncOptions& options,
            Function function) {
  return maybe_in_place(
      op, options.inplace() && options.training() && options.p() > 0, input,
      [&](const Tensor& x) { return function(x, options.p(), options.training()); });
}

void warn_of_broadcast(const char* op, const Tensor& input, const Tensor& target) {
  if (!input.defined() || !target.defined() || input.sizes() == target.sizes()) return;
  ACCRUE_WARN_ONCE(op, ": the input has sizes ", input.sizes(), " and the target ", target.sizes(),
                   ". Broadcasting them is seldom what is meant.");
}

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
  return drop("dropout_", input, options, accrue::dropout);
}

Tensor dropout2d(const Tensor& input, const Dropout2dFuncOptions& options) {
  return drop("dropout2d_", input, options, feature_dropout);
}

Tensor normalize(const Tensor& input, const NormalizeFuncOptions& options) {
  const ScalarType type = detail::floating_impl("normalize", input).dtype;
  const Tensor wide = detail::widen(input);
  return (wide / wide.norm(options.p(), options.dim(), true).clamp_min(options.eps())).to(type);
}

Tensor cosine_similarity(const Tensor& a, const Tensor& b,
                         const CosineSimilarityFuncOptions& options) {
  constexpr const char* kOp = "cosine_similarity";
  const detail::TensorImpl& first = detail::floating_impl(kOp, a);
  const detail::Shape sizes =
      detail::broadcast_sizes(kOp, first.sizes, detail::floating_impl(kOp, b).sizes);
  const auto unit = [&](const Tensor& x) {
    return normalize(detail::widen(x).expand(sizes),
                     NormalizeFuncOptions().dim(options.dim()).eps(options.eps()));
  };
  return (unit(a) * unit(b)).sum(options.dim()).to(detail::promote_types(a.dtype(), b.dtype()));
}

Tensor leaky_relu(const Tensor& input, const LeakyReLUFuncOptions& options) {
  return maybe_in_place("leaky_relu_", options.inplace(), input, [&](const Tensor& x) {
    return accrue::leaky_relu(x, options.negative_slope());
  });
}

Tensor elu(const Tensor& input, const ELUFuncOptions& options) {
  return maybe_in_place("elu_", options.inplace(), input,
                        [&](const Tensor& x) { return accrue::elu(x, options.alpha()); });
}

Tensor selu(const Tensor& input, const SELUFuncOptions& options) {
  return maybe_in_place("selu_", options.inplace(), input,
                        [](const Tensor& x) { return accrue::selu(x); });
}

Tensor relu6(const Tensor& input, const ReLU6FuncOptions& options) {
  return maybe_in_place("relu6_", options.inplace(), input,
                        [](const Tensor& x) { return accrue::relu6(x); });
}

Tensor hardtanh(const Tensor& input, const HardtanhFuncOptions& options) {
  ACCRUE_CHECK(options.min_val() <= options.max_val(), "hardtanh: min_val, ", options.min_val(),
               ", exceeds max_val, ", options.max_val(), ".");
  return maybe_in_place("hardtanh_", options.inplace(), input, [&](const Tensor& x) {
    return accrue::hardtanh(x, options.min_val(), options.max_val());
  });
}

Tensor softplus(const Tensor& input, const SoftplusFuncOptions& options) {
  return accrue::softplus(input, options.beta(), options.threshold());
}

Tensor glu(const Tensor& input, const GLUFuncOptions& options) {
  return accrue::glu(input, options.dim());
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
  warn_of_broadcast("mse_loss", input, target);
  return accrue::mse_loss(input, target, code(options.reduction()));
}

Tensor nll_loss(const Tensor& input, const Tensor& target, const NLLLossFuncOptions& options) {
  ACCRUE_CHECK(options.label_smoothing() == 0, "nll_loss: label_smoothing is ",
               options.label_smoothing(), ", but only cross_entropy has it.");
  return detail::nll_loss_nd(input, target, options.weight(), code(options.reduction()),
                             options.ignore_index());
}

Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyFuncOptions& options) {
  return cross_entropy_loss(input, target, options.weight(), code(options.reduction()),
                            options.ignore_index(), options.label_smoothing());
}

Tensor l1_loss(const Tensor& input, const Tensor& target, const L1LossFuncOptions& options) {
  warn_of_broadcast("l1_loss", input, target);
  return accrue::l1_loss(input, target, code(options.reduction()));
}

Tensor smooth_l1_loss(const Tensor& input, const Tensor& target,
                      const SmoothL1LossFuncOptions& options) {
  warn_of_broadcast("smooth_l1_loss", input, target);
  return accrue::smooth_l1_loss(input, target, code(options.reduction()),
                                options.beta().value_or(1));
}

Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberLossFuncOptions& options) {
  warn_of_broadcast("huber_loss", input, target);
  return accrue::huber_loss(input, target, code(options.reduction()), options.delta());
}

Tensor kl_div(const Tensor& input, const Tensor& target, const KLDivFuncOptions& options) {
  const bool per_sample = options.reduction() == kBatchMean;
  const Tensor loss = accrue::kl_div(input, target, code(per_sample ? kSum : options.reduction()),
                                     options.log_target());
  return per_sample && input.dim() > 0 ? loss / input.size(0) : loss;
}

Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyFuncOptions& options) {
  ACCRUE_CHECK(!input.defined() || !target.defined() || input.sizes() == target.sizes(),
               "binary_cross_entropy: the input has sizes ", input.sizes(), " and the target ",
               target.sizes(), ". They must be the same.");
  return accrue::binary_cross_entropy(input, target, options.weight(), code(options.reduction()));
}

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyWithLogitsFuncOptions& options) {
  return accrue::binary_cross_entropy_with_logits(input, target, options.weight(),
                                                  options.pos_weight(), code(options.reduction()));
}

}  // namespace functional
}  // namespace accrue::nn
