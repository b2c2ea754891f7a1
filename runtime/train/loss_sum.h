// The weighted sum of a window's losses.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Losses on a device are added there, in float64, so that the host need not wait.
class LossSum {
 public:
  /// From a saved value, or as unknown.
  explicit LossSum(std::optional<double> value = 0.0)
      : on_host_(value.value_or(0)), is_known_(value.has_value()) {}

  bool is_known() const { return is_known_; }
  void forget() { is_known_ = false; }

  void add(const char* op, const Tensor& loss, double factor);
  /// Counts a float64 scalar to which a captured graph adds. Returns whether it is new here.
  bool include(const Tensor& part);

  /// A float64 scalar on any device, ready on its current stream.
  Tensor total() const;
  /// The total, and the value of another scalar, for one wait.
  std::pair<double, double> read_with(const Tensor& other) const;

 private:
  double on_host_;
  Tensor on_device_;
  std::vector<Tensor> captured_;
  bool is_known_;
};

}  // namespace accrue::detail
