// Counting and weighing the micro-batches of a window.
#pragma once

#include <accrue/train.h>

#include <cstdint>

namespace accrue::detail {

struct WindowCounters {
  std::int64_t position = 0;
  double weight = 0;
  double seeded_weight = 0;  ///< The same, as the seeds had it once rounded to the losses' types.
  /// Seeds are relative to it. It starts as the first weight that is not zero, or for a summed loss
  /// as a power of two, which rounds nothing.
  double first_weight = 0;
  bool is_bounded = false;  ///< Whether one of its micro-batches was.
  std::int64_t windows = 0;
  std::int64_t skipped = 0;
};

/// What a micro-batch brings to its window.
struct Share {
  double weight;
  ScalarType loss_type = kFloat64;
  bool is_summed = false;
  bool has_pass = weight > 0;
  /// From here on, heavy micro-batches raise the reference even without loss scaling.
  bool is_bounded = is_summed;
};

struct Seed {
  double value;        ///< The gradient of the loss.
  double loss_factor;  ///< What the loss is multiplied by in the window's sum of losses.
};

/// The arithmetic that makes a sum of micro-batches' gradients their weighted mean. It knows no
/// tensor and no graph.
class Window {
 public:
  explicit Window(const AccumulatorOptions& options)
      : steps_(options.steps),
        scales_loss_(options.loss_scaling.has_value()),
        is_invariant_(options.split_invariant) {}

  const WindowCounters& counters() const { return counters_; }
  void restore(const WindowCounters& counters) { counters_ = counters; }
  std::int64_t steps() const { return steps_; }
  void set_steps(std::int64_t steps) { steps_ = steps; }

  bool is_open() const { return counters_.position > 0; }
  bool is_full() const { return counters_.position >= steps_; }
  /// Whether the micro-batch that has yet to be counted is the last.
  bool is_at_last() const { return counters_.position + 1 == steps_; }

  /// For a micro-batch with a pass, call these two. The first may raise `first_weight`, so that a
  /// heavy one does not overflow. It returns the power of two that the sums must be multiplied by.
  double rebase(const Share& share);
  Seed seed(const Share& share, double loss_scale);
  /// Counts a micro-batch, whether or not it had a weight.
  void advance() { ++counters_.position; }

  /// What the sums must be divided by to give the mean. The window has some weight.
  double divisor(double loss_scale) const {
    return loss_scale * (counters_.seeded_weight / counters_.first_weight);
  }
  /// What they must be multiplied by to give the sum of each gradient times its weight. Without a
  /// pass there are none, and any number but 0 will do.
  double to_weighted_sum(double loss_scale) const {
    return counters_.first_weight > 0 ? counters_.first_weight / loss_scale : 1;
  }

  /// Counts the window, and starts the next.
  void end(bool usable);
  /// Starts again without counting it.
  void reset() { counters_ = {.windows = counters_.windows, .skipped = counters_.skipped}; }

 private:
  std::int64_t steps_;
  bool scales_loss_;
  bool is_invariant_;
  WindowCounters counters_;
};

}  // namespace accrue::detail
