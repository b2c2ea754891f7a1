// The training step that every library is given, and its right result.
#pragma once

#include "bench/worker/job.h"

namespace worker {

/// Linear layers with ReLU between them, under the mean cross-entropy of one batch. A step clears
/// the gradients, sums them over micro-batches, and updates the parameters.
struct Mlp {
  static constexpr std::int64_t kSamples = 256;
  using Arrays = std::vector<std::vector<float>>;

  /// Reads "widths", "batch" and "optimizer", which is "SGD" or "AdamW" with PyTorch's defaults.
  explicit Mlp(const Arguments& arguments);

  std::vector<std::int64_t> widths;
  std::int64_t micro_batch;
  bool adamw;
  /// Low enough that timing ends before the batch is memorised and gradients become subnormal.
  double rate;
  Arrays parameters;  ///< Each layer's weight, as [outputs, inputs], and then its bias.
  std::vector<float> images;
  std::vector<std::int64_t> labels;

  /// Throws unless two steps give these, as plain loops in float64 work them out. The second step
  /// depends on the first having been applied and cleared.
  void verify(const Arrays& gradients, const Arrays& updated) const;
};

}  // namespace worker
