// Batch, group and instance norm as modules, and as functions that take options.
// ops/normalization.h describes what each computes.
#pragma once

#include <accrue/detail/setting.h>
#include <accrue/nn/cloneable.h>
#include <accrue/ops/normalization.h>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string_view>

namespace accrue::nn {

struct BatchNormOptions {
  BatchNormOptions(std::int64_t channels) : num_features_(channels) {}

  ACCRUE_SETTING(std::int64_t, num_features);
  ACCRUE_SETTING(double, eps, 1e-5);
  /// The weight of each new batch in the running statistics. `std::nullopt` gives a cumulative
  /// average.
  ACCRUE_SETTING(std::optional<double>, momentum, 0.1);
  /// Whether there is a weight and a bias.
  ACCRUE_SETTING(bool, affine, true);
  /// If false, there are no running statistics, and eval mode also uses each batch's own.
  ACCRUE_SETTING(bool, track_running_stats, true);
};
using BatchNorm1dOptions = BatchNormOptions;
using BatchNorm2dOptions = BatchNormOptions;
using BatchNorm3dOptions = BatchNormOptions;

struct InstanceNormOptions {
  InstanceNormOptions(std::int64_t channels) : num_features_(channels) {}

  ACCRUE_SETTING(std::int64_t, num_features);
  ACCRUE_SETTING(double, eps, 1e-5);
  ACCRUE_SETTING(double, momentum, 0.1);
  ACCRUE_SETTING(bool, affine, false);
  ACCRUE_SETTING(bool, track_running_stats, false);
};
using InstanceNorm1dOptions = InstanceNormOptions;
using InstanceNorm2dOptions = InstanceNormOptions;
using InstanceNorm3dOptions = InstanceNormOptions;

struct GroupNormOptions {
  GroupNormOptions(std::int64_t groups, std::int64_t channels)
      : num_groups_(groups), num_channels_(channels) {}

  ACCRUE_SETTING(std::int64_t, num_groups);
  ACCRUE_SETTING(std::int64_t, num_channels);
  ACCRUE_SETTING(double, eps, 1e-5);
  ACCRUE_SETTING(bool, affine, true);
};

namespace functional {

struct BatchNormFuncOptions {
  ACCRUE_SETTING(Tensor, weight);
  ACCRUE_SETTING(Tensor, bias);
  ACCRUE_SETTING(bool, training, false);
  ACCRUE_SETTING(double, momentum, 0.1);
  ACCRUE_SETTING(double, eps, 1e-5);
};

struct InstanceNormFuncOptions {
  ACCRUE_SETTING(Tensor, running_mean);
  ACCRUE_SETTING(Tensor, running_var);
  ACCRUE_SETTING(Tensor, weight);
  ACCRUE_SETTING(Tensor, bias);
  ACCRUE_SETTING(bool, use_input_stats, true);
  ACCRUE_SETTING(double, momentum, 0.1);
  ACCRUE_SETTING(double, eps, 1e-5);
};

struct GroupNormFuncOptions {
  GroupNormFuncOptions(std::int64_t groups) : num_groups_(groups) {}

  ACCRUE_SETTING(std::int64_t, num_groups);
  ACCRUE_SETTING(Tensor, weight);
  ACCRUE_SETTING(Tensor, bias);
  ACCRUE_SETTING(double, eps, 1e-5);
};

/// In training, it is an error if a channel has only one value.
Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var,
                  const BatchNormFuncOptions& options = {});
Tensor instance_norm(const Tensor& input, const InstanceNormFuncOptions& options = {});
Tensor group_norm(const Tensor& input, const GroupNormFuncOptions& options);

}  // namespace functional

/// The base class of the batch norm and instance norm modules. A tensor that the options turn off
/// is undefined.
template <class Options>
class NormImplBase : public Module {
 public:
  /// Sets the running mean to zeros, the running variance to ones, and `num_batches_tracked` to 0.
  void reset_running_stats();
  /// Resets the running statistics, and sets the weight to ones and the bias to zeros.
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  Options options;
  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;  ///< int64. Instance norm leaves it at 0.

 protected:
  /// @private
  NormImplBase(std::string_view name, const Options& settings);
  /// @private
  void register_tensors();
};

/// The base class of BatchNorm1d, BatchNorm2d and BatchNorm3d. The input is [N, C, ...] with `D`
/// spatial dimensions. BatchNorm1d also takes [N, C].
template <std::size_t D>
class BatchNormImplBase : public NormImplBase<BatchNormOptions> {
 public:
  BatchNormImplBase(const BatchNormOptions& settings);

  Tensor forward(const Tensor& input) const;
};

class BatchNorm1dImpl : public Cloneable<BatchNorm1dImpl, BatchNormImplBase<1>> {
 public:
  using Cloneable::Cloneable;
  void reset() override { register_tensors(); }
};
ACCRUE_LAYER(BatchNorm1d);

class BatchNorm2dImpl : public Cloneable<BatchNorm2dImpl, BatchNormImplBase<2>> {
 public:
  using Cloneable::Cloneable;
  void reset() override { register_tensors(); }
};
ACCRUE_LAYER(BatchNorm2d);

class BatchNorm3dImpl : public Cloneable<BatchNorm3dImpl, BatchNormImplBase<3>> {
 public:
  using Cloneable::Cloneable;
  void reset() override { register_tensors(); }
};
ACCRUE_LAYER(BatchNorm3d);

/// The base class of InstanceNorm1d, InstanceNorm2d and InstanceNorm3d. The input is [N, C, ...] or
/// [C, ...], with `D` spatial dimensions.
template <std::size_t D>
class InstanceNormImpl : public NormImplBase<InstanceNormOptions> {
 public:
  InstanceNormImpl(const InstanceNormOptions& settings);

  Tensor forward(const Tensor& input) const;
};

class InstanceNorm1dImpl : public Cloneable<InstanceNorm1dImpl, InstanceNormImpl<1>> {
 public:
  using Cloneable::Cloneable;
  void reset() override { register_tensors(); }
};
ACCRUE_LAYER(InstanceNorm1d);

class InstanceNorm2dImpl : public Cloneable<InstanceNorm2dImpl, InstanceNormImpl<2>> {
 public:
  using Cloneable::Cloneable;
  void reset() override { register_tensors(); }
};
ACCRUE_LAYER(InstanceNorm2d);

class InstanceNorm3dImpl : public Cloneable<InstanceNorm3dImpl, InstanceNormImpl<3>> {
 public:
  using Cloneable::Cloneable;
  void reset() override { register_tensors(); }
};
ACCRUE_LAYER(InstanceNorm3d);

/// The weight starts as ones, and the bias as zeros.
class GroupNormImpl : public Cloneable<GroupNormImpl> {
 public:
  GroupNormImpl(std::int64_t num_groups, std::int64_t num_channels)
      : GroupNormImpl(GroupNormOptions(num_groups, num_channels)) {}
  explicit GroupNormImpl(const GroupNormOptions& settings);

  Tensor forward(const Tensor& input) const;
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  GroupNormOptions options;
  Tensor weight;
  Tensor bias;
};
ACCRUE_LAYER(GroupNorm);

}  // namespace accrue::nn
