// The settings of the optimizer kernels: checking them, and laying them out for a call.
#pragma once

#include <accrue/kernels.h>

#include <array>
#include <cmath>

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

/// Room for the parameters of either kernel.
using StepParams = std::array<kernel::Value, kernel::AdamParam::DecoupledDecay + 1>;

inline StepParams step_params(const kernels::SgdStep& step) {
  using P = kernel::SgdParam;
  StepParams params{};
  params[P::Rate] = real(step.lr);
  params[P::Momentum] = real(step.momentum);
  params[P::Dampening] = real(step.dampening);
  params[P::WeightDecay] = real(step.weight_decay);
  params[P::Nesterov] = integer(step.nesterov);
  params[P::FirstStep] = integer(step.first);
  return params;
}

inline StepParams step_params(const kernels::AdamStep& step) {
  using P = kernel::AdamParam;
  StepParams params{};
  params[P::Rate] = real(step.lr);
  params[P::Beta1] = real(step.beta1);
  params[P::Beta2] = real(step.beta2);
  params[P::Epsilon] = real(step.eps);
  params[P::WeightDecay] = real(step.weight_decay);
  params[P::Step] = integer(step.number);
  params[P::DecoupledDecay] = integer(step.decoupled);
  return params;
}

}  // namespace accrue::detail
