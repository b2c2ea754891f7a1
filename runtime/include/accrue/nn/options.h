// The options of layers and losses.
#pragma once

#include <accrue/detail/setting.h>
#include <accrue/ops.h>

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace accrue {

/// How a loss reduces its elementwise terms.
enum class LossReduction : std::uint8_t {
  None = Reduction::None,
  Mean = Reduction::Mean,
  Sum = Reduction::Sum,
  BatchMean,  ///< For `kl_div` only: the sum, divided by the size of the first dimension.
};
constexpr LossReduction kNone = LossReduction::None;
constexpr LossReduction kMean = LossReduction::Mean;
constexpr LossReduction kSum = LossReduction::Sum;
constexpr LossReduction kBatchMean = LossReduction::BatchMean;

/// How padding is filled. For zeros, convolution modules take kZeros and `pad` takes kConstant.
enum class PadMode : std::uint8_t { Zeros, Constant, Reflect, Replicate, Circular };
constexpr PadMode kZeros = PadMode::Zeros;
constexpr PadMode kConstant = PadMode::Constant;
constexpr PadMode kReflect = PadMode::Reflect;
constexpr PadMode kReplicate = PadMode::Replicate;
constexpr PadMode kCircular = PadMode::Circular;

/// @private
/// The mode's name, as accrue::pad takes it.
constexpr const char* toString(PadMode mode) {
  constexpr const char* kNames[] = {"constant", "constant", "reflect", "replicate", "circular"};
  return kNames[static_cast<int>(mode)];
}

namespace nn {

struct LinearOptions {
  LinearOptions(std::int64_t inputs, std::int64_t outputs)
      : in_features_(inputs), out_features_(outputs) {}

  ACCRUE_SETTING(std::int64_t, in_features);
  ACCRUE_SETTING(std::int64_t, out_features);
  ACCRUE_SETTING(bool, bias, true);
};

struct EmbeddingOptions {
  EmbeddingOptions(std::int64_t rows, std::int64_t width)
      : num_embeddings_(rows), embedding_dim_(width) {}

  ACCRUE_SETTING(std::int64_t, num_embeddings);
  ACCRUE_SETTING(std::int64_t, embedding_dim);
  /// The index of a row that starts as zeros and gets no gradient. If negative, it counts from the
  /// end.
  ACCRUE_SETTING(std::optional<std::int64_t>, padding_idx);
  ACCRUE_SETTING(bool, scale_grad_by_freq, false);
  /// Whether the weight's gradient is a sparse tensor.
  ACCRUE_SETTING(bool, sparse, false);
  /// The weight to use, in place of a random one.
  ACCRUE_SETTING(Tensor, _weight);
};

struct EmbeddingFromPretrainedOptions {
  ACCRUE_SETTING(bool, freeze, true);
  ACCRUE_SETTING(std::optional<std::int64_t>, padding_idx);
  ACCRUE_SETTING(bool, scale_grad_by_freq, false);
  ACCRUE_SETTING(bool, sparse, false);
};

struct LayerNormOptions {
  LayerNormOptions(std::vector<std::int64_t> sizes) : normalized_shape_(std::move(sizes)) {}

  ACCRUE_SETTING(std::vector<std::int64_t>, normalized_shape);
  ACCRUE_SETTING(double, eps, 1e-5);
  /// Whether there is a weight and a bias.
  ACCRUE_SETTING(bool, elementwise_affine, true);
};

struct DropoutOptions {
  DropoutOptions(double probability = 0.5) : p_(probability) {}

  ACCRUE_SETTING(double, p);
  ACCRUE_SETTING(bool, inplace, false);
};
using Dropout2dOptions = DropoutOptions;

struct ReLUOptions {
  ReLUOptions(bool in_place = false) : inplace_(in_place) {}

  ACCRUE_SETTING(bool, inplace);
};

class GELUOptions {
 public:
  /// "none", the default, or "tanh".
  GELUOptions& approximate(std::string_view kind);
  std::string_view approximate() const noexcept { return tanh_ ? "tanh" : "none"; }

 private:
  bool tanh_ = false;
};

struct MSELossOptions {
  MSELossOptions(LossReduction kind = kMean) : reduction_(kind) {}

  ACCRUE_SETTING(LossReduction, reduction);
};

struct CrossEntropyLossOptions {
  /// A weight for each class.
  ACCRUE_SETTING(Tensor, weight);
  /// A label that adds nothing to the loss, and does not count towards the mean.
  ACCRUE_SETTING(std::int64_t, ignore_index, -100);
  ACCRUE_SETTING(LossReduction, reduction, kMean);
  /// The fraction of each target that is spread evenly over all classes. NLLLoss requires 0.
  ACCRUE_SETTING(double, label_smoothing, 0);
};
using NLLLossOptions = CrossEntropyLossOptions;
using L1LossOptions = MSELossOptions;

struct SmoothL1LossOptions {
  SmoothL1LossOptions(LossReduction kind = kMean) : reduction_(kind) {}

  ACCRUE_SETTING(LossReduction, reduction);
  /// The default is 1.
  ACCRUE_SETTING(std::optional<double>, beta);
};

struct HuberLossOptions {
  HuberLossOptions(LossReduction kind = kMean) : reduction_(kind) {}

  ACCRUE_SETTING(LossReduction, reduction);
  ACCRUE_SETTING(double, delta, 1);
};

struct KLDivLossOptions {
  KLDivLossOptions(LossReduction kind = kMean) : reduction_(kind) {}

  ACCRUE_SETTING(LossReduction, reduction);
  ACCRUE_SETTING(bool, log_target, false);
};

struct BCELossOptions {
  ACCRUE_SETTING(Tensor, weight);
  ACCRUE_SETTING(LossReduction, reduction, kMean);
};

struct BCEWithLogitsLossOptions {
  ACCRUE_SETTING(Tensor, weight);
  ACCRUE_SETTING(LossReduction, reduction, kMean);
  ACCRUE_SETTING(Tensor, pos_weight);
};

namespace functional {

using BinaryCrossEntropyFuncOptions = BCELossOptions;
using BinaryCrossEntropyWithLogitsFuncOptions = BCEWithLogitsLossOptions;
using CrossEntropyFuncOptions = CrossEntropyLossOptions;
using GELUFuncOptions = GELUOptions;
using HuberLossFuncOptions = HuberLossOptions;
using KLDivFuncOptions = KLDivLossOptions;
using L1LossFuncOptions = L1LossOptions;
using MSELossFuncOptions = MSELossOptions;
using NLLLossFuncOptions = NLLLossOptions;
using ReLUFuncOptions = ReLUOptions;
using SmoothL1LossFuncOptions = SmoothL1LossOptions;

struct DropoutFuncOptions {
  ACCRUE_SETTING(double, p, 0.5);
  ACCRUE_SETTING(bool, training, true);
  ACCRUE_SETTING(bool, inplace, false);
};
using Dropout2dFuncOptions = DropoutFuncOptions;

struct NormalizeFuncOptions {
  ACCRUE_SETTING(double, p, 2);
  ACCRUE_SETTING(std::int64_t, dim, 1);
  ACCRUE_SETTING(double, eps, 1e-12);
};

struct CosineSimilarityFuncOptions {
  ACCRUE_SETTING(std::int64_t, dim, 1);
  ACCRUE_SETTING(double, eps, 1e-8);
};

struct EmbeddingFuncOptions {
  ACCRUE_SETTING(std::optional<std::int64_t>, padding_idx);
  ACCRUE_SETTING(bool, scale_grad_by_freq, false);
  ACCRUE_SETTING(bool, sparse, false);
};

struct LayerNormFuncOptions {
  LayerNormFuncOptions(std::vector<std::int64_t> sizes) : normalized_shape_(std::move(sizes)) {}

  ACCRUE_SETTING(std::vector<std::int64_t>, normalized_shape);
  ACCRUE_SETTING(Tensor, weight);
  ACCRUE_SETTING(Tensor, bias);
  ACCRUE_SETTING(double, eps, 1e-5);
};

struct SoftmaxFuncOptions {
  SoftmaxFuncOptions(std::int64_t dimension) : dim_(dimension) {}

  ACCRUE_SETTING(std::int64_t, dim);
  ACCRUE_SETTING(std::optional<ScalarType>, dtype);
};
using LogSoftmaxFuncOptions = SoftmaxFuncOptions;

}  // namespace functional
}  // namespace nn
}  // namespace accrue
