// Adagrad.
#pragma once

#include <accrue/optim/optimizer.h>

#include <cstdint>

namespace accrue::optim {

struct AdagradOptions : OptimizerCloneableOptions<AdagradOptions> {
  AdagradOptions(double rate = 1e-2) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  ACCRUE_SETTING(double, lr_decay, 0);
  ACCRUE_SETTING(double, weight_decay, 0);
  ACCRUE_SETTING(double, initial_accumulator_value, 0);
  ACCRUE_SETTING(double, eps, 1e-10);

  friend bool operator==(const AdagradOptions& a, const AdagradOptions& b) {
    return detail::same_fields(a, b);
  }
};

/// Adagrad's constructor creates this state for its parameters, without waiting for the first step.
struct AdagradParamState : OptimizerCloneableParamState<AdagradParamState> {
  ACCRUE_SETTING(std::int64_t, step, 0);
  ACCRUE_SETTING(Tensor, sum);

  friend bool operator==(const AdagradParamState& a, const AdagradParamState& b) {
    return detail::same_fields(a, b);
  }
};

/// Divides each gradient by the square root of the sum of its squares so far. A sparse gradient
/// updates only its rows, and the host then waits for the current stream. With weight decay, a
/// sparse gradient is an error.
class Adagrad : public Optimizer {
 public:
  explicit Adagrad(const std::vector<OptimizerParamGroup>& groups,
                   const AdagradOptions& defaults = {});
  explicit Adagrad(std::vector<Tensor> params, const AdagradOptions& defaults = {})
      : Adagrad({OptimizerParamGroup(std::move(params))}, defaults) {}

  Tensor step(LossClosure closure = nullptr) override;
};

}  // namespace accrue::optim
