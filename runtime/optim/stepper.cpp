// An optimizer's state, and the step that all optimizers share.
#include "runtime/optim/stepper.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/checked_grad.h"
#include "runtime/tensor/list_overlap.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/step_settings.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

/// The part of a parameter's history that the kernel takes as a setting for its whole list.
std::int64_t phase(const UpdateRule& rule, const ParameterState& state) {
  if (rule.kernel == Op::Adam) return state.steps;
  return rule.buffers > 0 && state.steps > 0;
}

kernel::Params step_params(UpdateRule rule, const ParameterState& state) {
  rule.sgd.first = state.steps == 0;
  rule.adam.number = state.steps + 1;
  return rule.kernel == Op::Sgd ? detail::step_params(rule.sgd) : detail::step_params(rule.adam);
}

}  // namespace

void Stepper::set_rule(const char* op, ReadRule read_rule, const optim::Optimizer& optimizer) {
  op_ = op;
  read_rule_ = read_rule;
  read_rule(op, optimizer.defaults());
  check(optimizer.param_groups());
}

void Stepper::check(Groups groups) {
  ++scans_;
  rules_.clear();
  listed_.clear();
  for (std::size_t group = 0; group < groups.size(); ++group) check_group(groups, group);
}

void Stepper::check_last(Groups groups) {
  // The program may have edited the other groups, so only they can tell where a known parameter is.
  const auto is_known = [&](const Tensor& each) {
    return each.defined() && states_.contains(&impl(each));
  };
  if (std::ranges::any_of(groups.back().params(), is_known)) return check(groups);
  check_group(groups, groups.size() - 1);
}

void Stepper::check_group(Groups groups, std::size_t group) {
  if (read_rule_) rules_.push_back(read_rule_(op_, groups[group].options()));
  for (const Tensor& parameter : groups[group].params()) {
    strided_impl(op_, parameter);
    ACCRUE_CHECK(parameter.is_leaf(), op_, ": the parameter ", Describe{parameter},
                 " is not a leaf. Pass the tensor that it was computed from, or detach it.");
    ParameterState& state = states_[&impl(parameter)];
    if (state.scan == scans_) {
      ACCRUE_CHECK(state.group == group, op_, ": the parameter ", Describe{parameter},
                   " is in both group ", state.group, " and group ", group, ". Keep it in one.");
      continue;
    }
    if (!state.master) {
      state.parameter = parameter;
      state.master = MasterCopy::of(parameter);
    }
    state.scan = scans_;
    state.group = group;
    listed_.push_back(&state);
  }
}

/// Does all that can fail, and changes no value that the user can see.
void Stepper::prepare(Update& update) {
  ParameterState& state = *update.state;
  const UpdateRule& rule = rules_[state.group];
  const TensorImpl& parameter = floating_impl(op_, state.parameter);
  leaf_sum(state.parameter).note_use_by("an optimizer's step");
  ACCRUE_CHECK(parameter.dense || !overlaps_itself(parameter.sizes, parameter.strides), op_,
               ": elements of the parameter ", Describe{state.parameter},
               " share an address, so it cannot be updated. Clone it first.");

  if (impl(update.gradient).sparse) {
    ACCRUE_CHECK(rule.kernel == Op::Sgd, op_, ": the parameter ", Describe{state.parameter},
                 " has a sparse gradient. Use SGD for it, or a dense embedding.");
    // Momentum and decay move every row.
    if (rule.buffers > 0 || rule.sgd.weight_decay != 0) {
      update.gradient = update.gradient.to_dense();
    }
  }

  const ScalarType wide = compute_type(parameter.dtype);
  for (Tensor& buffer : std::span(state.buffers).first(rule.buffers)) {
    if (!buffer.defined()) {
      buffer = zeros_like(state.parameter, wide);
      continue;
    }
    const TensorImpl& kept = impl(buffer);
    ACCRUE_CHECK(IntArrayRef(kept.sizes) == parameter.sizes, op_, ": the parameter ",
                 Describe{state.parameter}, " had sizes ", kept.sizes,
                 " in earlier steps. Make a new optimizer for it.");
    keep_on_current_stream(buffer);
    if (kept.dtype != wide || kept.device != parameter.device) {
      buffer = buffer.to(parameter.device, wide);
    }
  }
  if (impl(update.gradient).sparse || wide == parameter.dtype) {
    state.master->follow(op_);
  } else {
    state.master->refresh(op_);
  }
}

void Stepper::apply(std::span<const Update> batch) {
  const ParameterState& first = *batch[0].state;
  const UpdateRule& rule = rules_[first.group];
  const std::size_t count = batch.size();
  const std::size_t writes = count * (rule.kernel == Op::Sgd ? 3 : 5);
  operands_.assign(writes + count, Operand());
  for (std::size_t i = 0; i < count; ++i) {
    const ParameterState& state = *batch[i].state;
    operands_[i] = operand(state.parameter);
    for (std::size_t k = 0; k < rule.buffers; ++k) {
      operands_[(k + 1) * count + i] = operand(state.buffers[k]);
    }
    operands_[writes + i] = operand(batch[i].gradient);
  }

  const std::span<const Operand> all = operands_;
  if (find_overlap(all.first(count), all.subspan(writes))) [[unlikely]] {
    // Distinct tensors over one memory: update them one after the other.
    for (const Update& each : batch) {
      const Update alone{each.state, duplicate(op_, each.gradient, each.gradient.scalar_type())};
      apply({&alone, 1});
    }
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const ParameterState& state = *batch[i].state;
    before_write(impl(state.parameter));
    if (!state.master->values().defined()) continue;
    // An earlier launch of this step may have written its memory.
    if (!state.master->in_sync()) state.master->refresh(op_);
    operands_[writes - count + i] = std::exchange(operands_[i], operand(state.master->values()));
  }
  const kernel::Params params = step_params(rule, first);
  launch(op_, rule.kernel, {all.first(writes), all.subspan(writes), params});
  for (const Update& each : batch) {
    if (rule.buffers > 0) ++each.state->steps;
    impl(each.state->parameter).storage->bump_version();
  }
  // Only at the end, since slices of one tensor share its version.
  for (const Update& each : batch) each.state->master->mark_in_sync();
}

Tensor Stepper::step(const optim::Optimizer& optimizer,
                     const optim::Optimizer::LossClosure& closure) {
  Tensor loss;
  if (closure) {
    const AutoGradMode record(true);
    loss = closure();
  }
  const NoGradGuard no_grad;
  // A handle to a gradient must not outlive the step, or its memory could not be reused.
  struct Release {
    ~Release() { updates.clear(); }
    std::vector<Update>& updates;
  } const release{updates_};

  check(optimizer.param_groups());
  for (ParameterState* state : listed_) {
    const Tensor& gradient = checked_grad(op_, state->parameter);
    if (gradient.defined()) prepare(updates_.emplace_back(Update{state, gradient}));
  }

  // Updates with equal keys share a launch.
  const auto key = [&](const Update& update) {
    const ParameterState& state = *update.state;
    const TensorImpl& gradient = impl(update.gradient);
    return std::tuple(state.group, gradient.sparse != nullptr, gradient.device.type(),
                      gradient.device.index(), phase(rules_[state.group], state));
  };
  if (!std::ranges::is_sorted(updates_, {}, key)) std::ranges::sort(updates_, {}, key);
  for (auto first = updates_.begin(), last = first; first != updates_.end(); first = last) {
    last = std::ranges::upper_bound(first, updates_.end(), key(*first), {}, key);
    if (impl(first->gradient).sparse) {
      for (const Update& each : std::span(first, last)) {
        each.state->master->add_rows(op_, each.gradient, -rules_[each.state->group].sgd.lr);
      }
    } else {
      apply({first, last});
    }
  }
  return loss;
}

}  // namespace accrue::detail
