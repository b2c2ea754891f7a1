// Batch, group and instance norm of a floating [N, C, ...].
//
// Each subtracts a mean, divides by sqrt(variance + eps), multiplies by `weight` and adds `bias`.
// Those two and the running statistics are [C], of the input's dtype or, for half precision,
// float32. `cudnn_enabled` has no effect.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>
#include <optional>

namespace accrue {

/// If `training`, uses each channel's statistics over the whole input, and moves any running ones
/// towards them by `momentum`. Otherwise it uses the running statistics.
///
/// In training, micro-batches do not add up to the gradient of their whole batch.
Tensor batch_norm(const Tensor& x, const std::optional<Tensor>& weight,
                  const std::optional<Tensor>& bias, const std::optional<Tensor>& running_mean,
                  const std::optional<Tensor>& running_var, bool training, double momentum,
                  double eps, bool cudnn_enabled);

/// Uses the statistics of each group of neighbouring channels in each sample.
Tensor group_norm(const Tensor& x, std::int64_t num_groups,
                  const std::optional<Tensor>& weight = {}, const std::optional<Tensor>& bias = {},
                  double eps = 1e-5, bool cudnn_enabled = true);

/// If `use_input_stats`, uses the statistics of each channel of each sample, and moves any running
/// ones towards their mean over the samples. Otherwise it uses the running statistics.
Tensor instance_norm(const Tensor& x, const std::optional<Tensor>& weight,
                     const std::optional<Tensor>& bias, const std::optional<Tensor>& running_mean,
                     const std::optional<Tensor>& running_var, bool use_input_stats,
                     double momentum, double eps, bool cudnn_enabled);

}  // namespace accrue
