// The factor that keeps small float16 gradients from vanishing.
#pragma once

#include <accrue/train.h>

#include <algorithm>
#include <cmath>

#include "runtime/core/check.h"

namespace accrue::detail {

/// Without a rule, the scale is always 1.
class LossScale {
 public:
  struct State {
    double scale = 1;
    std::int64_t finite_run = 0;  ///< Finite windows since the scale last changed.
    bool is_held = false;         ///< Backing off has not helped since the last finite window.
  };

  LossScale(const char* op, const std::optional<LossScaling>& rule) : rule_(rule) {
    if (!rule) return;
    const auto [initial, growth, backoff, interval] = *rule;
    ACCRUE_CHECK(initial >= kLeast && initial <= kGreatest && growth >= 1 &&
                     std::isfinite(growth) && backoff > 0 && backoff <= 1 && interval > 0,
                 op,
                 ": loss scaling needs 2^-24 <= initial <= 2^100, growth >= 1, 0 < backoff <= 1 "
                 "and growth_interval > 0, but they are ",
                 initial, ", ", growth, ", ", backoff, " and ", interval, ".");
    state_.scale = initial;
  }

  double value() const { return state_.scale; }
  const State& state() const { return state_; }
  void restore(const State& state) { state_ = state; }

  /// Takes the verdict on a window that had some weight. Below 1 a scale loses small gradients, so
  /// it goes there only a little way. If that does not help, the cause is no overflow: the scale
  /// returns to 1, and waits for a finite window.
  void update(bool finite) {
    if (!rule_) return;
    const double home = std::min(rule_->initial, 1.0), floor = std::max(home * 0x1p-8, kLeast);
    if (!finite && (state_.is_held || state_.scale <= floor)) {
      state_ = {home, 0, /*is_held=*/true};
      return;
    }
    if (!finite || ++state_.finite_run >= rule_->growth_interval) {
      state_ = {state_.scale * (finite ? rule_->growth : rule_->backoff), 0};
    }
    state_ = {std::clamp(state_.scale, floor, kGreatest), state_.finite_run};
  }

 private:
  // A float32 seed can hold any scale between these.
  static constexpr double kLeast = 0x1p-24;
  static constexpr double kGreatest = 0x1p100;

  std::optional<LossScaling> rule_;
  State state_;
};

}  // namespace accrue::detail
