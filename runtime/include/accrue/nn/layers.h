// The layers of an MLP and a transformer. Their weights are initialised from libtorch's
// distributions.
#pragma once

#include <accrue/nn/cloneable.h>
#include <accrue/nn/functional.h>

#include <cstdint>
#include <iosfwd>
#include <utility>
#include <vector>

namespace accrue::nn {

/// input @ weight.t() + bias. The weight and the bias are initialised uniformly between -1 /
/// sqrt(in_features) and 1 / sqrt(in_features). On CUDA, cuda::set_allow_tf32 applies.
class LinearImpl : public Cloneable<LinearImpl> {
 public:
  LinearImpl(std::int64_t in_features, std::int64_t out_features)
      : LinearImpl(LinearOptions(in_features, out_features)) {}
  explicit LinearImpl(const LinearOptions& settings);

  Tensor forward(const Tensor& input) const;
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  LinearOptions options;
  Tensor weight;  ///< [out_features, in_features].
  Tensor bias;    ///< [out_features], or undefined.
};
ACCRUE_MODULE(Linear);

/// A table of rows, looked up by int64 or int32 indices. It is initialised from a standard normal.
class EmbeddingImpl : public Cloneable<EmbeddingImpl> {
 public:
  EmbeddingImpl(std::int64_t num_embeddings, std::int64_t embedding_dim)
      : EmbeddingImpl(EmbeddingOptions(num_embeddings, embedding_dim)) {}
  explicit EmbeddingImpl(EmbeddingOptions settings);

  Tensor forward(const Tensor& indices) const;
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  EmbeddingOptions options;
  Tensor weight;  ///< [num_embeddings, embedding_dim].
};

class Embedding : public ModuleHolder<EmbeddingImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  using Impl = EmbeddingImpl;

  /// An Embedding that uses `embeddings` as its weight, without a copy.
  static Embedding from_pretrained(const Tensor& embeddings,
                                   const EmbeddingFromPretrainedOptions& options = {});
};

/// Normalises the trailing dimensions. The weight starts as ones, and the bias as zeros.
class LayerNormImpl : public Cloneable<LayerNormImpl> {
 public:
  LayerNormImpl(std::vector<std::int64_t> normalized_shape)
      : LayerNormImpl(LayerNormOptions(std::move(normalized_shape))) {}
  explicit LayerNormImpl(LayerNormOptions settings);

  Tensor forward(const Tensor& input) const;
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  LayerNormOptions options;
  Tensor weight;
  Tensor bias;
};
ACCRUE_MODULE(LayerNorm);

/// Zeroes random elements and scales the rest, in training mode only.
class DropoutImpl : public Cloneable<DropoutImpl> {
 public:
  DropoutImpl(double p) : DropoutImpl(DropoutOptions(p)) {}
  explicit DropoutImpl(const DropoutOptions& settings = {});

  Tensor forward(const Tensor& input) const;
  void reset() override {}
  void pretty_print(std::ostream& out) const override;

  DropoutOptions options;
};
ACCRUE_MODULE(Dropout);

/// Dropout of whole channels.
class Dropout2dImpl : public Cloneable<Dropout2dImpl> {
 public:
  Dropout2dImpl(double p) : Dropout2dImpl(Dropout2dOptions(p)) {}
  explicit Dropout2dImpl(const Dropout2dOptions& settings = {});

  Tensor forward(const Tensor& input) const;
  void reset() override {}
  void pretty_print(std::ostream& out) const override;

  Dropout2dOptions options;
};
ACCRUE_LAYER(Dropout2d);

class ReLUImpl : public Cloneable<ReLUImpl> {
 public:
  explicit ReLUImpl(const ReLUOptions& settings = {}) : Cloneable("ReLU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::relu(input, options); }
  void reset() override {}

  ReLUOptions options;
};
ACCRUE_MODULE(ReLU);

class GELUImpl : public Cloneable<GELUImpl> {
 public:
  explicit GELUImpl(const GELUOptions& settings = {}) : Cloneable("GELU"), options(settings) {}

  Tensor forward(const Tensor& input) const { return functional::gelu(input, options); }
  void reset() override {}

  GELUOptions options;
};
ACCRUE_MODULE(GELU);

class TanhImpl : public Cloneable<TanhImpl> {
 public:
  TanhImpl() : Cloneable("Tanh") {}

  Tensor forward(const Tensor& input) const { return input.tanh(); }
  void reset() override {}
};
ACCRUE_MODULE(Tanh);

class SigmoidImpl : public Cloneable<SigmoidImpl> {
 public:
  SigmoidImpl() : Cloneable("Sigmoid") {}

  Tensor forward(const Tensor& input) const { return input.sigmoid(); }
  void reset() override {}
};
ACCRUE_MODULE(Sigmoid);

class IdentityImpl : public Cloneable<IdentityImpl> {
 public:
  IdentityImpl() : Cloneable("Identity") {}

  Tensor forward(const Tensor& input) const { return input; }
  void reset() override {}
};
ACCRUE_MODULE(Identity);

}  // namespace accrue::nn
