#include <accrue/optim/schedulers.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>

#include "runtime/tensor/step_settings.h"

namespace accrue::optim {
namespace {

constexpr const char* kPlateau = "ReduceLROnPlateauScheduler";

}  // namespace

void LRScheduler::step() {
  constexpr const char* kOp = "LRScheduler::step";
  const std::vector<double> rates = get_lrs();
  std::vector<OptimizerParamGroup>& groups = optimizer_.param_groups();
  ACCRUE_CHECK(rates.size() == groups.size(), kOp, ": get_lrs returned ", rates.size(),
               " rates, but the optimizer has ", groups.size(), " groups.");
  for (std::size_t i = 0; i < groups.size(); ++i) groups[i].options().set_lr(rates[i]);
  ++step_count_;
}

std::vector<double> LRScheduler::get_current_lrs() const {
  std::vector<double> rates;
  for (const OptimizerParamGroup& group : optimizer_.param_groups()) {
    rates.push_back(group.options().get_lr());
  }
  return rates;
}

StepLR::StepLR(Optimizer& optimizer, unsigned step_size, double gamma)
    : LRScheduler(optimizer), step_size_(step_size), gamma_(gamma) {
  ACCRUE_CHECK(step_size > 0, "StepLR: step_size is 0, but must be positive.");
  detail::check_not_negative("StepLR", "gamma", gamma);
}

std::vector<double> StepLR::get_lrs() {
  std::vector<double> rates = get_current_lrs();
  if (step_count_ > 0 && step_count_ % step_size_ == 0) {
    for (double& rate : rates) rate *= gamma_;
  }
  return rates;
}

ReduceLROnPlateauScheduler::ReduceLROnPlateauScheduler(Optimizer& optimizer, SchedulerMode mode,
                                                       float factor, int patience, double threshold,
                                                       ThresholdMode threshold_mode, int cooldown,
                                                       const std::vector<float>& min_lr, double eps,
                                                       bool verbose)
    : optimizer_(optimizer),
      mode_(mode),
      factor_(factor),
      patience_(patience),
      threshold_(threshold),
      threshold_mode_(threshold_mode),
      cooldown_(cooldown),
      floors_(min_lr),
      eps_(eps),
      verbose_(verbose),
      best_(mode == min ? std::numeric_limits<float>::max()
                        : std::numeric_limits<float>::lowest()) {
  ACCRUE_CHECK(factor >= 0 && factor < 1, kPlateau, ": factor is ", factor,
               ", but must be in [0, 1).");
  ACCRUE_CHECK(patience >= 0 && cooldown >= 0, kPlateau, ": patience and cooldown are ", patience,
               " and ", cooldown, ", but must not be negative.");
  ACCRUE_CHECK(!std::isnan(threshold) && !std::isnan(eps), kPlateau, ": threshold and eps are ",
               threshold, " and ", eps, ", but must be numbers.");
  check_floors();
}

void ReduceLROnPlateauScheduler::check_floors() const {
  ACCRUE_CHECK(floors_.empty() || floors_.size() == optimizer_.param_groups().size(), kPlateau,
               ": min_lr has ", floors_.size(), " rates, but the optimizer has ",
               optimizer_.param_groups().size(), " groups.");
}

bool ReduceLROnPlateauScheduler::improves(float metric) const {
  const double change = mode_ == min ? -threshold_ : threshold_;
  const double bar = threshold_mode_ == rel ? best_ * (1 + change) : best_ + change;
  return mode_ == min ? metric < bar : metric > bar;
}

void ReduceLROnPlateauScheduler::step(float metric) {
  check_floors();
  ++steps_;
  ++failures_;
  if (improves(metric)) {
    best_ = metric;
    failures_ = 0;
  }
  if (cooldown_left_ > 0) {
    --cooldown_left_;
    failures_ = 0;
  }
  if (failures_ <= patience_) return;
  reduce();
  cooldown_left_ = cooldown_;
  failures_ = 0;
}

void ReduceLROnPlateauScheduler::reduce() {
  for (std::size_t i = 0; i < optimizer_.param_groups().size(); ++i) {
    OptimizerOptions& options = optimizer_.param_groups()[i].options();
    const double rate = std::fmax(options.get_lr() * factor_, floors_.empty() ? 0.0 : floors_[i]);
    if (options.get_lr() - rate <= eps_) continue;
    options.set_lr(rate);
    if (verbose_)
      std::printf("Step %d: the learning rate of group %zu is now %.4g\n", steps_, i, rate);
  }
}

}  // namespace accrue::optim
