// RMSprop and Adagrad, whose updates are made of ordinary operations.
#include <accrue/ops.h>
#include <accrue/optim/adagrad.h>
#include <accrue/optim/rmsprop.h>

#include "runtime/optim/stepper.h"
#include "runtime/tensor/step_settings.h"

namespace accrue::detail {
namespace {

/// The gradient in the type of `values`, with weight decay added.
Tensor decayed_gradient(const Update& update, const Tensor& values, double weight_decay) {
  const Tensor gradient = update.gradient.to(values.dtype());
  return weight_decay == 0 ? gradient : gradient.add(values, weight_decay);
}

UpdateRule rmsprop_rule(const char* op, const optim::OptimizerOptions& any) {
  const auto& options = options_as<optim::RMSpropOptions>(op, any);
  check_not_negative(op, "lr", options.lr());
  check_not_negative(op, "alpha", options.alpha());
  check_not_negative(op, "eps", options.eps());
  check_not_negative(op, "weight_decay", options.weight_decay());
  check_not_negative(op, "momentum", options.momentum());
  return {.uses = {true, options.momentum() > 0, options.centered()}};
}

Moments rmsprop_moments(const char* op, ParameterSlot& /*slot*/, optim::OptimizerParamState& any) {
  auto& state = state_as<optim::RMSpropParamState>(op, any);
  return {&state.step(), {&state.square_avg(), &state.momentum_buffer(), &state.grad_avg()}};
}

void rmsprop_update(const optim::OptimizerOptions& any, const Update& update) {
  const auto& options = static_cast<const optim::RMSpropOptions&>(any);
  const Tensor& mean_square = *update.state.buffers[0];
  const Tensor& velocity = *update.state.buffers[1];
  const Tensor& mean = *update.state.buffers[2];
  const double alpha = options.alpha();
  update.slot->master->change("RMSprop", [&](const Tensor& values) {
    const Tensor gradient = decayed_gradient(update, values, options.weight_decay());
    Tensor spread = mean_square.mul_(alpha).add_(gradient * gradient, 1 - alpha);
    if (options.centered()) {
      mean.mul_(alpha).add_(gradient, 1 - alpha);
      spread = spread - mean * mean;
    }
    const Tensor scaled = gradient / spread.sqrt().add_(options.eps());
    values.add_(options.momentum() > 0 ? velocity.mul_(options.momentum()).add_(scaled) : scaled,
                -options.lr());
  });
}

UpdateRule adagrad_rule(const char* op, const optim::OptimizerOptions& any) {
  const auto& options = options_as<optim::AdagradOptions>(op, any);
  check_not_negative(op, "lr", options.lr());
  check_not_negative(op, "lr_decay", options.lr_decay());
  check_not_negative(op, "weight_decay", options.weight_decay());
  check_not_negative(op, "initial_accumulator_value", options.initial_accumulator_value());
  check_not_negative(op, "eps", options.eps());
  return {.uses = {true},
          .initial = options.initial_accumulator_value(),
          .sparse =
              options.weight_decay() == 0 ? UpdateRule::Sparse::Rows : UpdateRule::Sparse::Refused};
}

Moments adagrad_moments(const char* op, ParameterSlot& /*slot*/, optim::OptimizerParamState& any) {
  auto& state = state_as<optim::AdagradParamState>(op, any);
  return {&state.step(), {&state.sum()}};
}

void adagrad_update(const optim::OptimizerOptions& any, const Update& update) {
  constexpr const char* kOp = "Adagrad";
  const auto& options = static_cast<const optim::AdagradOptions&>(any);
  const Tensor& squares = *update.state.buffers[0];
  const auto earlier_steps = static_cast<double>(*update.state.steps - 1);
  const double rate = options.lr() / (1 + earlier_steps * options.lr_decay());
  if (!update.gradient.is_sparse()) {
    return update.slot->master->change(kOp, [&](const Tensor& values) {
      const Tensor gradient = decayed_gradient(update, values, options.weight_decay());
      squares.add_(gradient * gradient);
      values.add_(gradient / squares.sqrt().add_(options.eps()), -rate);
    });
  }

  // A row that is listed twice must be summed before it is squared.
  const Tensor merged = update.gradient.to(squares.dtype()).coalesce();
  const Tensor& index = impl(merged).sparse->indices;
  const Tensor& rows = impl(merged).sparse->values;
  const auto at_rows = [&](const Tensor& values) {
    return make_sparse(kOp, merged.sizes(), index, values, true);
  };
  squares.add_(at_rows(rows * rows));
  const Tensor scaled = rows / squares.index_select(0, index).sqrt().add_(options.eps());
  update.slot->master->add_rows(kOp, at_rows(scaled), -rate);
}

constexpr OptimizerKind kRmsprop{.name = "RMSprop",
                                 .read_rule = rmsprop_rule,
                                 .make_state = make_state<optim::RMSpropParamState>,
                                 .moments = rmsprop_moments,
                                 .compose = rmsprop_update};
constexpr OptimizerKind kAdagrad{.name = "Adagrad",
                                 .read_rule = adagrad_rule,
                                 .make_state = make_state<optim::AdagradParamState>,
                                 .moments = adagrad_moments,
                                 .compose = adagrad_update};

}  // namespace
}  // namespace accrue::detail

namespace accrue::optim {

RMSprop::RMSprop(const std::vector<OptimizerParamGroup>& groups, const RMSpropOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  detail::Stepper::of(*this).set_kind(detail::kRmsprop, *this);
}

Adagrad::Adagrad(const std::vector<OptimizerParamGroup>& groups, const AdagradOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  detail::Stepper& stepper = detail::Stepper::of(*this);
  stepper.set_kind(detail::kAdagrad, *this);
  for (detail::ParameterSlot* slot : stepper.slots()) {
    if (slot->parameter.is_floating_point()) stepper.start(*this, *slot);
  }
}

Tensor RMSprop::step(LossClosure closure) {
  return detail::Stepper::of(*this).step(*this, closure);
}
Tensor Adagrad::step(LossClosure closure) {
  return detail::Stepper::of(*this).step(*this, closure);
}

}  // namespace accrue::optim
