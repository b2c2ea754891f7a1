// The layers that have parameters or checked options.
#include <accrue/nn/init.h>
#include <accrue/nn/layers.h>

#include <cmath>

#include "runtime/nn/padding.h"

namespace accrue::nn {
namespace {

/// An uninitialised tensor for `layer`.
Tensor unset(const char* layer, IntArrayRef sizes) {
  for (const std::int64_t size : sizes) {
    ACCRUE_CHECK(size >= 0, layer, ": the weight would have the negative sizes ", sizes, ".");
  }
  return empty(sizes);
}

void check_dropout(const char* layer, const DropoutOptions& options) {
  ACCRUE_CHECK(options.p() >= 0 && options.p() <= 1, layer, ": p is ", options.p(),
               ", but must be in [0, 1].");
}

functional::DropoutFuncOptions in_mode(const DropoutOptions& options, bool training) {
  return functional::DropoutFuncOptions()
      .p(options.p())
      .training(training)
      .inplace(options.inplace());
}

}  // namespace

LinearImpl::LinearImpl(const LinearOptions& settings) : Cloneable("Linear"), options(settings) {
  LinearImpl::reset();
}

void LinearImpl::reset() {
  weight = register_parameter("weight",
                              unset("Linear", {options.out_features(), options.in_features()}));
  if (options.bias()) bias = register_parameter("bias", empty({options.out_features()}));
  reset_parameters();
}

void LinearImpl::reset_parameters() {
  const auto inputs = static_cast<double>(options.in_features());
  const double bound = inputs > 0 ? 1 / std::sqrt(inputs) : 0;
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

Tensor LinearImpl::forward(const Tensor& input) const {
  return functional::linear(input, weight, bias);
}

void LinearImpl::pretty_print(std::ostream& out) const {
  out << "Linear(in_features=" << options.in_features()
      << ", out_features=" << options.out_features() << (options.bias() ? ")" : ", bias=false)");
}

EmbeddingImpl::EmbeddingImpl(EmbeddingOptions settings)
    : Cloneable("Embedding"), options(std::move(settings)) {
  EmbeddingImpl::reset();
}

void EmbeddingImpl::reset() {
  const std::int64_t rows = options.num_embeddings();
  if (options.padding_idx()) {
    options.padding_idx(detail::padding_row("Embedding", options.padding_idx(), rows));
  }
  Tensor& given = options._weight();
  if (!given.defined()) {
    weight = register_parameter("weight", unset("Embedding", {rows, options.embedding_dim()}));
    return reset_parameters();
  }
  ACCRUE_CHECK(given.sizes() == IntArrayRef({rows, options.embedding_dim()}),
               "Embedding: the weight has sizes ", given.sizes(), ", not [", rows, ", ",
               options.embedding_dim(), "].");
  const bool is_clone = weight.defined();
  if (is_clone) given = weight.detach();
  weight = register_parameter("weight", given, !is_clone || weight.requires_grad());
}

Embedding Embedding::from_pretrained(const Tensor& embeddings,
                                     const EmbeddingFromPretrainedOptions& options) {
  ACCRUE_CHECK(embeddings.dim() == 2, "Embedding::from_pretrained: needs a matrix, not sizes ",
               embeddings.sizes(), ".");
  Embedding table(EmbeddingOptions(embeddings.size(0), embeddings.size(1))
                      ._weight(embeddings)
                      .padding_idx(options.padding_idx())
                      .scale_grad_by_freq(options.scale_grad_by_freq())
                      .sparse(options.sparse()));
  table->weight.requires_grad_(!options.freeze());
  return table;
}

void EmbeddingImpl::reset_parameters() {
  init::normal_(weight);
  if (options.padding_idx()) init::zeros_(weight.detach()[*options.padding_idx()]);
}

Tensor EmbeddingImpl::forward(const Tensor& indices) const {
  return functional::embedding(indices, weight,
                               functional::EmbeddingFuncOptions()
                                   .padding_idx(options.padding_idx())
                                   .scale_grad_by_freq(options.scale_grad_by_freq())
                                   .sparse(options.sparse()));
}

void EmbeddingImpl::pretty_print(std::ostream& out) const {
  out << "Embedding(num_embeddings=" << options.num_embeddings()
      << ", embedding_dim=" << options.embedding_dim();
  if (options.padding_idx()) out << ", padding_idx=" << *options.padding_idx();
  out << (options.sparse() ? ", sparse=true)" : ")");
}

LayerNormImpl::LayerNormImpl(LayerNormOptions settings)
    : Cloneable("LayerNorm"), options(std::move(settings)) {
  LayerNormImpl::reset();
}

void LayerNormImpl::reset() {
  if (options.elementwise_affine()) {
    weight = register_parameter("weight", unset("LayerNorm", options.normalized_shape()));
    bias = register_parameter("bias", empty_like(weight));
  }
  reset_parameters();
}

void LayerNormImpl::reset_parameters() {
  if (weight.defined()) init::ones_(weight);
  if (bias.defined()) init::zeros_(bias);
}

Tensor LayerNormImpl::forward(const Tensor& input) const {
  return layer_norm(input, options.normalized_shape(), weight, bias, options.eps());
}

void LayerNormImpl::pretty_print(std::ostream& out) const {
  out << "LayerNorm(" << IntArrayRef(options.normalized_shape()) << ", eps=" << options.eps()
      << (options.elementwise_affine() ? ")" : ", elementwise_affine=false)");
}

DropoutImpl::DropoutImpl(const DropoutOptions& settings) : Cloneable("Dropout"), options(settings) {
  check_dropout("Dropout", options);
}

Tensor DropoutImpl::forward(const Tensor& input) const {
  return functional::dropout(input, in_mode(options, is_training()));
}

void DropoutImpl::pretty_print(std::ostream& out) const {
  out << "Dropout(p=" << options.p() << ')';
}

Dropout2dImpl::Dropout2dImpl(const Dropout2dOptions& settings)
    : Cloneable("Dropout2d"), options(settings) {
  check_dropout("Dropout2d", options);
}

Tensor Dropout2dImpl::forward(const Tensor& input) const {
  return functional::dropout2d(input, in_mode(options, is_training()));
}

void Dropout2dImpl::pretty_print(std::ostream& out) const {
  out << "Dropout2d(p=" << options.p() << ')';
}

}  // namespace accrue::nn
