// Batch, group and instance norm of a floating tensor of shape [N, C, ...].
//
// Each subtracts a mean, divides by sqrt(variance + eps), multiplies by `weight` and adds `bias`.
// The weight, the bias and the running statistics have shape [C] and the input's dtype. For a
// half-precision input they may also be float32. `cudnn_enabled` is ignored.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>
#include <optional>

namespace accrue {

/// If `training`, normalises each channel by its statistics over the whole input, and updates the
/// running statistics, if given, by `momentum`. Otherwise it normalises by the running statistics.
///
/// In training, each micro-batch is normalised by its own statistics, so the accumulated gradient
/// is not that of the whole batch.
Tensor batch_norm(const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, const std::optional<Tensor>& running_mean,
                  const std::optional<Tensor>& running_var, bool training, double momentum,
                  double eps, bool cudnn_enabled);

/// Normalises each group of consecutive channels in each sample.
Tensor group_norm(const Tensor& x, std::int64_t num_groups,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5, bool cudnn_enabled = true);

/// If `use_input_stats`, normalises each channel of each sample by its own statistics, and updates
/// the running statistics, if given, with their mean over the samples. Otherwise it normalises by
/// the running statistics.
Tensor instance_norm(const Tensor& x, const std::optional<Tensor>& weight,
                     const std::optional<Tensor>& bias, const std::optional<Tensor>& running_mean,
                     const std::optional<Tensor>& running_var, bool use_input_stats,
                     double momentum, double eps, bool cudnn_enabled);

}  // namespace accrue
