// Batch norm as its modules need it.
#pragma once

#include <accrue/tensor.h>

#include <optional>

namespace accrue::detail {

/// Any of the tensors may be undefined.
struct RunningStatistics {
  Tensor mean;
  Tensor variance;
  Tensor batches;  ///< Counts the updates.
  /// Empty means 1 / `batches`, which gives all batches the same weight.
  std::optional<double> momentum;
};

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias,
                  const RunningStatistics& running, bool training, double eps);

}  // namespace accrue::detail
