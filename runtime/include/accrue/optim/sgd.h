// Stochastic gradient descent.
#pragma once

#include <accrue/optim/optimizer.h>

namespace accrue::optim {

struct SGDOptions : OptimizerCloneableOptions<SGDOptions> {
  SGDOptions(double rate) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  ACCRUE_SETTING(double, momentum, 0);
  ACCRUE_SETTING(double, dampening, 0);
  ACCRUE_SETTING(double, weight_decay, 0);
  ACCRUE_SETTING(bool, nesterov, false);

  friend bool operator==(const SGDOptions& a, const SGDOptions& b) {
    return detail::same_fields(a, b);
  }
};

/// A parameter has this state only if its group uses momentum.
struct SGDParamState : OptimizerCloneableParamState<SGDParamState> {
  ACCRUE_SETTING(Tensor, momentum_buffer);

  friend bool operator==(const SGDParamState& a, const SGDParamState& b) {
    return detail::same_fields(a, b);
  }
};

/// Stochastic gradient descent. Without momentum and weight decay, a sparse gradient updates only
/// its rows.
class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<OptimizerParamGroup>& groups, const SGDOptions& defaults);
  explicit SGD(std::vector<Tensor> params, const SGDOptions& defaults)
      : SGD({OptimizerParamGroup(std::move(params))}, defaults) {}

  Tensor step(LossClosure closure = nullptr) override;
};

}  // namespace accrue::optim
