// Counting and weighing the micro-batches of a window.
#pragma once

#include <accrue/dtype.h>

#include <cstdint>

namespace accrue::detail {

struct WindowCounters {
  std::int64_t position = 0;
  double weight = 0;
  double seeded_weight = 0;  ///< The same, as the seeds had it once rounded to the losses' types.
  double first_weight = 0;   ///< The first that was not zero. Seeds are relative to it.
  std::int64_t windows = 0;
  std::int64_t skipped = 0;
};

/// The arithmetic that makes a sum of micro-batches' gradients their weighted mean. It knows no
/// tensor and no graph.
class Window {
 public:
  explicit Window(std::int64_t steps) : steps_(steps) {}

  const WindowCounters& counters() const { return counters_; }
  void restore(const WindowCounters& counters) { counters_ = counters; }

  bool is_open() const { return counters_.position > 0; }
  bool is_full() const { return counters_.position >= steps_; }
  /// Whether the micro-batch that has yet to be counted is the last.
  bool is_at_last() const { return counters_.position + 1 == steps_; }

  /// Takes a micro-batch's weight, which is positive, and returns the seed for its backward pass.
  double seed(double weight, double loss_scale, ScalarType loss_type);
  /// Counts a micro-batch, whether or not it had a weight.
  void advance() { ++counters_.position; }

  /// What the sums must be divided by to give the mean. The window has some weight.
  double divisor(double loss_scale) const {
    return loss_scale * (counters_.seeded_weight / counters_.first_weight);
  }
  /// What they must be multiplied by to give the sum of each gradient times its weight.
  double to_weighted_sum(double loss_scale) const { return counters_.first_weight / loss_scale; }

  /// Counts the window, and starts the next.
  void end(bool usable);
  /// Starts again without counting it.
  void reset() { counters_ = {.windows = counters_.windows, .skipped = counters_.skipped}; }

 private:
  std::int64_t steps_;
  WindowCounters counters_;
};

}  // namespace accrue::detail
