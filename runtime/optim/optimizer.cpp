// The base of every optimizer: its groups, and what a user's classes get by default.
#include <accrue/optim/optimizer.h>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/optim/fields.h"
#include "runtime/optim/stepper.h"

namespace accrue::optim {
namespace {

using detail::fail_override;
using detail::Stepper;

OptimizerParamGroup with_options(OptimizerParamGroup group, const OptimizerOptions& defaults) {
  if (!group.has_options()) group.set_options(defaults.clone());
  return group;
}

void warn_of_old_interface(const char* op) {
  detail::warn({op, ": libtorch says that it will be removed. Use param_groups()."});
}

}  // namespace

std::unique_ptr<OptimizerOptions> OptimizerOptions::clone() const {
  fail_override("OptimizerOptions::clone", typeid(*this));
}
double OptimizerOptions::get_lr() const {
  fail_override("OptimizerOptions::get_lr", typeid(*this));
}
void OptimizerOptions::set_lr(double /*rate*/) {
  fail_override("OptimizerOptions::set_lr", typeid(*this));
}
std::unique_ptr<OptimizerParamState> OptimizerParamState::clone() const {
  fail_override("OptimizerParamState::clone", typeid(*this));
}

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
  stepper_->check(*this);
}

Optimizer::Optimizer(Optimizer&&) noexcept = default;
Optimizer& Optimizer::operator=(Optimizer&&) noexcept = default;
Optimizer::~Optimizer() = default;

void Optimizer::add_param_group(const OptimizerParamGroup& group) {
  OptimizerParamGroup added = with_options(group, *defaults_);
  stepper_->check_added(*this, added);
  param_groups_.push_back(std::move(added));
}

void Optimizer::zero_grad(bool set_to_none) {
  for (const OptimizerParamGroup& group : param_groups_) {
    for (const Tensor& parameter : group.params()) {
      detail::defined_impl("zero_grad", parameter);
      detail::leaf_sum(parameter).clear(set_to_none);
    }
  }
}

void Optimizer::add_parameters(const std::vector<Tensor>& added) {
  constexpr const char* kOp = "Optimizer::add_parameters";
  warn_of_old_interface(kOp);
  ACCRUE_CHECK(!param_groups_.empty(), kOp, ": there is no group. Call add_param_group.");
  std::vector<Tensor>& first = param_groups_[0].params();
  std::vector<Tensor> other = first;
  other.insert(other.end(), added.begin(), added.end());
  first.swap(other);
  try {
    stepper_->check(*this);
  } catch (...) {
    first.swap(other);
    throw;
  }
}

const std::vector<Tensor>& Optimizer::parameters() const {
  constexpr const char* kOp = "Optimizer::parameters";
  warn_of_old_interface(kOp);
  ACCRUE_CHECK(!param_groups_.empty(), kOp, ": there is no group. Call add_param_group.");
  return param_groups_[0].params();
}

std::vector<Tensor>& Optimizer::parameters() {
  return const_cast<std::vector<Tensor>&>(std::as_const(*this).parameters());
}

std::size_t Optimizer::size() const {
  warn_of_old_interface("Optimizer::size");
  std::size_t count = 0;
  for (const OptimizerParamGroup& group : param_groups_) count += group.params().size();
  return count;
}

}  // namespace accrue::optim
