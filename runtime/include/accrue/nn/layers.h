// The layers of an MLP and a transformer. Each starts from libtorch's distribution of values.
#pragma once

#include <accrue/nn/functional.h>
#include <accrue/nn/module.h>

#include <cstdint>
#include <iosfwd>
#include <utility>
#include <vector>

namespace accrue::nn {

/// input @ weight.t() + bias. Both start uniform within 1 / sqrt(in_features) of zero. On CUDA,
/// cuda::set_allow_tf32 lowers its precision in float32.
class LinearImpl : public Module {
 public:
  LinearImpl(std::int64_t in_features, std::int64_t out_features)
      : LinearImpl(LinearOptions(in_features, out_features)) {}
  explicit LinearImpl(const LinearOptions& settings);

  Tensor forward(const Tensor& input) const;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  LinearOptions options;
  Tensor weight;  ///< [out_features, in_features].
  Tensor bias;    ///< [out_features], or undefined.
};
ACCRUE_MODULE(Linear);

/// A table of rows, looked up by int64 or int32 indices. It starts standard normal.
class EmbeddingImpl : public Module {
 public:
  EmbeddingImpl(std::int64_t num_embeddings, std::int64_t embedding_dim)
      : EmbeddingImpl(EmbeddingOptions(num_embeddings, embedding_dim)) {}
  explicit EmbeddingImpl(const EmbeddingOptions& settings);

  Tensor forward(const Tensor& indices) const;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  EmbeddingOptions options;
  Tensor weight;  ///< [num_embeddings, embedding_dim].
};
ACCRUE_MODULE(Embedding);

/// Normalises the trailing dimensions. The weight starts as ones, and the bias as zeros.
class LayerNormImpl : public Module {
 public:
  LayerNormImpl(std::vector<std::int64_t> normalized_shape)
      : LayerNormImpl(LayerNormOptions(std::move(normalized_shape))) {}
  explicit LayerNormImpl(LayerNormOptions settings);

  Tensor forward(const Tensor& input) const;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  LayerNormOptions options;
  Tensor weight;
  Tensor bias;
};
ACCRUE_MODULE(LayerNorm);

/// Zeroes random elements and scales the rest, in training mode only.
class DropoutImpl : public Module {
 public:
  DropoutImpl(double p) : DropoutImpl(DropoutOptions(p)) {}
  explicit DropoutImpl(const DropoutOptions& settings = {});

  Tensor forward(const Tensor& input) const { return dropout(input, options.p(), is_training()); }
  void pretty_print(std::ostream& out) const override;

  DropoutOptions options;
};
ACCRUE_MODULE(Dropout);

class ReLUImpl : public Module {
 public:
  explicit ReLUImpl(const ReLUOptions& settings = {}) : Module("ReLU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::relu(input, options); }

  ReLUOptions options;
};
ACCRUE_MODULE(ReLU);

class GELUImpl : public Module {
 public:
  explicit GELUImpl(const GELUOptions& settings = {}) : Module("GELU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::gelu(input, options); }

  GELUOptions options;
};
ACCRUE_MODULE(GELU);

class TanhImpl : public Module {
 public:
  TanhImpl() : Module("Tanh") {}

  Tensor forward(const Tensor& input) const { return input.tanh(); }
};
ACCRUE_MODULE(Tanh);

class SigmoidImpl : public Module {
 public:
  SigmoidImpl() : Module("Sigmoid") {}

  Tensor forward(const Tensor& input) const { return input.sigmoid(); }
};
ACCRUE_MODULE(Sigmoid);

class IdentityImpl : public Module {
 public:
  IdentityImpl() : Module("Identity") {}

  Tensor forward(const Tensor& input) const { return input; }
};
ACCRUE_MODULE(Identity);

}  // namespace accrue::nn
