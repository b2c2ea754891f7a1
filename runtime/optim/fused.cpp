// SGD, Adam and AdamW: how their options and state become the arguments of a fused kernel.
#include <accrue/optim/adam.h>
#include <accrue/optim/sgd.h>

#include <algorithm>

#include "runtime/optim/stepper.h"
#include "runtime/tensor/step_settings.h"

namespace accrue::detail {
namespace {

UpdateRule sgd_rule(const char* op, const optim::OptimizerOptions& any) {
  const auto& options = options_as<optim::SGDOptions>(op, any);
  const kernels::SgdStep step{.lr = options.lr(),
                              .momentum = options.momentum(),
                              .dampening = options.dampening(),
                              .weight_decay = options.weight_decay(),
                              .nesterov = options.nesterov()};
  check_settings(op, step);
  const bool moves_every_row = step.momentum != 0 || step.weight_decay != 0;
  return {.uses = {step.momentum != 0},
          .sparse = moves_every_row ? UpdateRule::Sparse::MadeDense : UpdateRule::Sparse::Rows,
          .kernel = Op::Sgd,
          .sgd = step};
}

Moments sgd_moments(const char* op, ParameterSlot& slot, optim::OptimizerParamState& any) {
  Tensor& velocity = state_as<optim::SGDParamState>(op, any).momentum_buffer();
  // The program may have set or removed the velocity.
  slot.velocity_steps = velocity.defined() ? std::max<std::int64_t>(slot.velocity_steps, 1) : 0;
  return {&slot.velocity_steps, {&velocity}};
}

template <class Options>
UpdateRule adam_rule(const char* op, const optim::OptimizerOptions& any) {
  const auto& options = options_as<Options>(op, any);
  const kernels::AdamStep step{.lr = options.lr(),
                               .beta1 = std::get<0>(options.betas()),
                               .beta2 = std::get<1>(options.betas()),
                               .eps = options.eps(),
                               .weight_decay = options.weight_decay(),
                               .decoupled = std::is_same_v<Options, optim::AdamWOptions>};
  check_settings(op, step);
  return {.uses = {true, true, options.amsgrad()}, .kernel = Op::Adam, .adam = step};
}

template <class State>
Moments adam_moments(const char* op, ParameterSlot& /*slot*/, optim::OptimizerParamState& any) {
  auto& state = state_as<State>(op, any);
  return {&state.step(), {&state.exp_avg(), &state.exp_avg_sq(), &state.max_exp_avg_sq()}};
}

constexpr OptimizerKind kSgd{.name = "SGD",
                             .read_rule = sgd_rule,
                             .make_state = make_state<optim::SGDParamState>,
                             .moments = sgd_moments};
constexpr OptimizerKind kAdam{.name = "Adam",
                              .read_rule = adam_rule<optim::AdamOptions>,
                              .make_state = make_state<optim::AdamParamState>,
                              .moments = adam_moments<optim::AdamParamState>,
                              .required = 2};
constexpr OptimizerKind kAdamW{.name = "AdamW",
                               .read_rule = adam_rule<optim::AdamWOptions>,
                               .make_state = make_state<optim::AdamWParamState>,
                               .moments = adam_moments<optim::AdamWParamState>,
                               .required = 2};

}  // namespace
}  // namespace accrue::detail

namespace accrue::optim {

SGD::SGD(const std::vector<OptimizerParamGroup>& groups, const SGDOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  detail::Stepper::of(*this).set_kind(detail::kSgd, *this);
}

Adam::Adam(const std::vector<OptimizerParamGroup>& groups, const AdamOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  detail::Stepper::of(*this).set_kind(detail::kAdam, *this);
}

AdamW::AdamW(const std::vector<OptimizerParamGroup>& groups, const AdamWOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  detail::Stepper::of(*this).set_kind(detail::kAdamW, *this);
}

Tensor SGD::step(LossClosure closure) { return detail::Stepper::of(*this).step(*this, closure); }
Tensor Adam::step(LossClosure closure) { return detail::Stepper::of(*this).step(*this, closure); }
Tensor AdamW::step(LossClosure closure) { return detail::Stepper::of(*this).step(*this, closure); }

}  // namespace accrue::optim
