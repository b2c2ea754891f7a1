// Changing an optimizer's learning rates as training goes on.
#pragma once

#include <accrue/optim/optimizer.h>

#include <vector>

namespace accrue::optim {

/// For a schedule of your own, derive from this and write `get_lrs`. The optimizer must outlive it.
class LRScheduler {
 public:
  LRScheduler(Optimizer& optimizer) : optimizer_(optimizer) {}
  virtual ~LRScheduler() = default;

  /// Gives the groups the rates that `get_lrs` returns, and then counts the step.
  void step();

 protected:
  /// One for each group.
  virtual std::vector<double> get_lrs() = 0;
  std::vector<double> get_current_lrs() const;

  unsigned step_count_ = 0;

 private:
  Optimizer& optimizer_;
};

/// Multiplies the rates by `gamma` in call number `step_size + 1` of `step`, and in every
/// `step_size` calls from then on. That is libtorch's timing, one call later than Python's.
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, unsigned step_size, double gamma = 0.1);

 private:
  std::vector<double> get_lrs() override;

  unsigned step_size_;
  double gamma_;
};

/// Multiplies the rates by `factor` once a metric has failed to improve for more than `patience`
/// steps in a row, and then counts no failures for `cooldown` steps. The optimizer must outlive it.
class ReduceLROnPlateauScheduler {
 public:
  /// Whether a lower or a higher metric is better.
  enum SchedulerMode { min, max };
  /// Whether an improvement must exceed `threshold` times the best so far, or `threshold` itself.
  enum ThresholdMode { rel, abs };

  /// `min_lr` is empty, or has a floor for each group. A rate that would fall by `eps` or less is
  /// left alone. With `verbose`, each change is printed to standard output.
  ReduceLROnPlateauScheduler(Optimizer& optimizer, SchedulerMode mode = min, float factor = 0.1F,
                             int patience = 10, double threshold = 1e-4,
                             ThresholdMode threshold_mode = rel, int cooldown = 0,
                             const std::vector<float>& min_lr = {}, double eps = 1e-8,
                             bool verbose = false);
  virtual ~ReduceLROnPlateauScheduler() = default;

  void step(float metric);

 private:
  void check_floors() const;
  bool improves(float metric) const;
  void reduce();

  Optimizer& optimizer_;
  SchedulerMode mode_;
  float factor_;
  int patience_;
  double threshold_;
  ThresholdMode threshold_mode_;
  int cooldown_;
  std::vector<float> floors_;
  double eps_;
  bool verbose_;

  float best_;
  int steps_ = 0;
  int failures_ = 0;
  int cooldown_left_ = 0;
};

}  // namespace accrue::optim
