// RMSprop.
#pragma once

#include <accrue/optim/optimizer.h>

#include <cstdint>

namespace accrue::optim {

struct RMSpropOptions : OptimizerCloneableOptions<RMSpropOptions> {
  RMSpropOptions(double rate = 1e-2) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  ACCRUE_SETTING(double, alpha, 0.99);
  ACCRUE_SETTING(double, eps, 1e-8);
  ACCRUE_SETTING(double, weight_decay, 0);
  ACCRUE_SETTING(double, momentum, 0);
  ACCRUE_SETTING(bool, centered, false);

  friend bool operator==(const RMSpropOptions& a, const RMSpropOptions& b) {
    return detail::same_fields(a, b);
  }
};

struct RMSpropParamState : OptimizerCloneableParamState<RMSpropParamState> {
  ACCRUE_SETTING(std::int64_t, step, 0);
  ACCRUE_SETTING(Tensor, square_avg);
  /// Undefined unless `momentum` is set.
  ACCRUE_SETTING(Tensor, momentum_buffer);
  /// Undefined unless `centered` is set.
  ACCRUE_SETTING(Tensor, grad_avg);

  friend bool operator==(const RMSpropParamState& a, const RMSpropParamState& b) {
    return detail::same_fields(a, b);
  }
};

/// Divides each gradient by the square root of a moving average of its squares, or with `centered`
/// of its variance. Sparse gradients are an error.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const std::vector<OptimizerParamGroup>& groups,
                   const RMSpropOptions& defaults = {});
  explicit RMSprop(std::vector<Tensor> params, const RMSpropOptions& defaults = {})
      : RMSprop({OptimizerParamGroup(std::move(params))}, defaults) {}

  Tensor step(LossClosure closure = nullptr) override;
};

}  // namespace accrue::optim
