// Parameter groups, and how each optimizer's options become an update rule.
#include <accrue/optim.h>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/optim/stepper.h"
#include "runtime/support/text.h"
#include "runtime/tensor/step_settings.h"

namespace accrue::optim {
namespace {

using detail::Stepper;
using detail::UpdateRule;

template <class Options>
const Options& options_as(const char* op, const OptimizerOptions& options) {
  const auto* typed = dynamic_cast<const Options*>(&options);
  ACCRUE_CHECK(typed, op, ": a parameter group has ", detail::type_name(typeid(options)),
               ", but needs ", detail::type_name(typeid(Options)), ".");
  return *typed;
}

UpdateRule sgd_rule(const char* op, const OptimizerOptions& any) {
  const auto& options = options_as<SGDOptions>(op, any);
  const kernels::SgdStep step{.lr = options.lr(),
                              .momentum = options.momentum(),
                              .dampening = options.dampening(),
                              .weight_decay = options.weight_decay(),
                              .nesterov = options.nesterov()};
  detail::check_settings(op, step);
  return {.kernel = detail::Op::Sgd, .buffers = step.momentum != 0 ? 1U : 0U, .sgd = step};
}

template <class Options>
UpdateRule adam_rule(const char* op, const OptimizerOptions& any) {
  const auto& options = options_as<Options>(op, any);
  const kernels::AdamStep step{.lr = options.lr(),
                               .beta1 = std::get<0>(options.betas()),
                               .beta2 = std::get<1>(options.betas()),
                               .eps = options.eps(),
                               .weight_decay = options.weight_decay(),
                               .decoupled = std::is_same_v<Options, AdamWOptions>};
  detail::check_settings(op, step);
  return {.kernel = detail::Op::Adam, .buffers = options.amsgrad() ? 3U : 2U, .adam = step};
}

OptimizerParamGroup with_options(OptimizerParamGroup group, const OptimizerOptions& defaults) {
  if (!group.has_options()) group.set_options(defaults.clone());
  return group;
}

}  // namespace

OptimizerOptions& OptimizerParamGroup::checked_options() const {
  ACCRUE_CHECK(options_, "OptimizerParamGroup::options: this group has no options. ",
               "Ask has_options() first.");
  return *options_;
}

Optimizer::Optimizer(const std::vector<OptimizerParamGroup>& groups,
                     std::unique_ptr<OptimizerOptions> defaults)
    : defaults_(std::move(defaults)), stepper_(std::make_unique<Stepper>()) {
  ACCRUE_CHECK(defaults_, "Optimizer: the default options are null.");
  for (const OptimizerParamGroup& group : groups) {
    param_groups_.push_back(with_options(group, *defaults_));
  }
  stepper_->check(param_groups_);
}

Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add_param_group(const OptimizerParamGroup& group) {
  param_groups_.push_back(with_options(group, *defaults_));
  try {
    stepper_->check_last(param_groups_);
  } catch (...) {
    param_groups_.pop_back();
    throw;
  }
}

void Optimizer::zero_grad(bool set_to_none) {
  for (const OptimizerParamGroup& group : param_groups_) {
    for (const Tensor& parameter : group.params()) {
      detail::defined_impl("zero_grad", parameter);
      detail::leaf_sum(parameter).clear(set_to_none);
    }
  }
}

SGD::SGD(const std::vector<OptimizerParamGroup>& groups, const SGDOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  Stepper::of(*this).set_rule("SGD", sgd_rule, *this);
}

Adam::Adam(const std::vector<OptimizerParamGroup>& groups, const AdamOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  Stepper::of(*this).set_rule("Adam", adam_rule<AdamOptions>, *this);
}

AdamW::AdamW(const std::vector<OptimizerParamGroup>& groups, const AdamWOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  Stepper::of(*this).set_rule("AdamW", adam_rule<AdamWOptions>, *this);
}

Tensor SGD::step(LossClosure closure) { return Stepper::of(*this).step(*this, closure); }
Tensor Adam::step(LossClosure closure) { return Stepper::of(*this).step(*this, closure); }
Tensor AdamW::step(LossClosure closure) { return Stepper::of(*this).step(*this, closure); }

}  // namespace accrue::optim
