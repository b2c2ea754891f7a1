// Changing an optimizer's learning rates as training goes on.
#pragma once

#include <accrue/optim/optimizer.h>

#include <vector>

namespace accrue::optim {

/// The base class of learning rate schedulers. For your own, derive from it and implement
/// `get_lrs`. The optimizer must outlive the scheduler.
class LRScheduler {
 public:
  LRScheduler(Optimizer& optimizer) : optimizer_(optimizer) {}
  virtual ~LRScheduler() = default;

  /// Sets each group's learning rate from `get_lrs`, and then increments `step_count_`.
  void step();

 protected:
  /// Returns the new learning rate of each parameter group.
  virtual std::vector<double> get_lrs() = 0;
  std::vector<double> get_current_lrs() const;

  unsigned step_count_ = 0;

 private:
  Optimizer& optimizer_;
};

/// Multiplies the learning rates by `gamma` in call number `step_size + 1` of `step`, and every
/// `step_size` calls after that. This is libtorch's timing, which is one call later than Python's.
class StepLR : public LRScheduler {
 public:
  StepLR(Optimizer& optimizer, unsigned step_size, double gamma = 0.1);

 private:
  std::vector<double> get_lrs() override;

  unsigned step_size_;
  double gamma_;
};

/// Multiplies the learning rates by `factor` once a metric has failed to improve for more than
/// `patience` steps in a row. The next `cooldown` steps do not count towards `patience`. The
/// optimizer must outlive the scheduler.
class ReduceLROnPlateauScheduler {
 public:
  /// Whether a lower or a higher metric is better.
  enum SchedulerMode { min, max };
  /// Whether an improvement must exceed `threshold` times the best so far, or `threshold` itself.
  enum ThresholdMode { rel, abs };

  /// `min_lr` is empty, or holds the lowest learning rate for each group. A learning rate that
  /// would fall by `eps` or less is not changed. With `verbose`, each change is printed to standard
  /// output.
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
