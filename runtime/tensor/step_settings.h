// The settings of the optimizer kernels: checking them, and laying them out for a call.
#pragma once

#include <accrue/kernels.h>

#include <cmath>

#include "kernels/families/optimizers.h"
#include "runtime/tensor/launch.h"

namespace accrue::detail {

inline void check_not_negative(const char* op, const char* name, double value) {
  ACCRUE_CHECK(value >= 0 && std::isfinite(value), op, ": ", name, " is ", value,
               ", but must be finite and not negative.");
}

inline void check_settings(const char* op, const kernels::SgdStep& step) {
  check_not_negative(op, "lr", step.lr);
  check_not_negative(op, "momentum", step.momentum);
  check_not_negative(op, "weight_decay", step.weight_decay);
  ACCRUE_CHECK(std::isfinite(step.dampening), op, ": dampening is ", step.dampening,
               ", but must be finite.");
  ACCRUE_CHECK(!step.nesterov || (step.momentum > 0 && step.dampening == 0), op,
               ": nesterov needs momentum and no dampening, but they are ", step.momentum, " and ",
               step.dampening, ".");
}

/// Leaves out the step's number.
inline void check_settings(const char* op, const kernels::AdamStep& step) {
  check_not_negative(op, "lr", step.lr);
  check_not_negative(op, "eps", step.eps);
  check_not_negative(op, "weight_decay", step.weight_decay);
  ACCRUE_CHECK(step.beta1 >= 0 && step.beta1 < 1 && step.beta2 >= 0 && step.beta2 < 1, op,
               ": the betas are ", step.beta1, " and ", step.beta2, ", but must be in [0, 1).");
}

inline kernel::Params step_params(const kernels::SgdStep& step) {
  return kernel::SgdParams{.learning_rate = step.lr,
                           .momentum = step.momentum,
                           .dampening = step.dampening,
                           .weight_decay = step.weight_decay,
                           .nesterov = step.nesterov,
                           .first_step = step.first};
}

inline kernel::Params step_params(const kernels::AdamStep& step) {
  return kernel::AdamParams{.learning_rate = step.lr,
                            .beta1 = step.beta1,
                            .beta2 = step.beta2,
                            .epsilon = step.eps,
                            .weight_decay = step.weight_decay,
                            .step = step.number,
                            .decoupled_decay = step.decoupled};
}

}  // namespace accrue::detail
