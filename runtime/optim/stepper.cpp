#include "runtime/optim/stepper.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/support/text.h"
#include "runtime/tensor/checked_grad.h"
#include "runtime/tensor/list_overlap.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/step_settings.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

/// The part of a parameter's history that the kernel takes as a setting for its whole list.
std::int64_t phase(const UpdateRule& rule, std::int64_t steps) {
  if (rule.kernel == Op::Adam) return steps;
  return rule.uses[0] && steps > 0;
}

kernel::Params step_params(UpdateRule rule, std::int64_t steps) {
  rule.sgd.first = steps == 0;
  rule.adam.number = steps + 1;
  return rule.kernel == Op::Sgd ? detail::step_params(rule.sgd) : detail::step_params(rule.adam);
}

/// For a buffer that the program has replaced, or whose parameter it has converted.
[[gnu::cold]] void conform_buffer(const char* op, const Tensor& parameter, Tensor& buffer) {
  const TensorImpl& owner = impl(parameter);
  const TensorImpl& kept = defined_impl(op, buffer);
  ACCRUE_CHECK(IntArrayRef(kept.sizes) == owner.sizes && !kept.sparse && isFloatingType(kept.dtype),
               op, ": the parameter ", Describe{parameter}, " has the state ", Describe{buffer},
               ", which must be dense, floating and of its shape. If the parameter had sizes ",
               kept.sizes, " in earlier steps, replace or erase its entry in state().");
  keep_on_current_stream(buffer);
  buffer = allocate_like(op, owner, compute_type(owner.dtype)).copy_(buffer.detach());
}

ACCRUE_ALWAYS_INLINE void conform_moments(const char* op, const Tensor& parameter,
                                          const Moments& state, std::size_t required) {
  constexpr std::int64_t kMostSteps = std::int64_t{1} << 62;
  const std::int64_t steps = *state.steps;
  ACCRUE_CHECK(steps >= 0 && steps <= kMostSteps, op, ": the parameter ", Describe{parameter},
               " has a state whose step is ", *state.steps, ", but it must be from 0 to 2^62.");
  const TensorImpl& owner = impl(parameter);
  const ScalarType wide = compute_type(owner.dtype);
  const std::byte* previous = nullptr;
  for (std::size_t k = 0; k < state.buffers.size() && state.buffers[k]; ++k) {
    Tensor& buffer = *state.buffers[k];
    if (!buffer.defined()) {
      ACCRUE_CHECK(steps == 0 || k >= required, op, ": the parameter ", Describe{parameter},
                   " has a state whose step is ", *state.steps,
                   ", but whose tensors are undefined. Set them, or set the step to 0.");
      continue;
    }
    const TensorImpl& kept = impl(buffer);
    ACCRUE_CHECK(std::exchange(previous, kept.data) != kept.data || !kept.data || kept.count == 0,
                 op, ": the parameter ", Describe{parameter},
                 " has a state that holds one tensor twice. Clone it.");
    if (kept.dtype == wide && kept.device == owner.device && !kept.sparse &&
        IntArrayRef(kept.sizes) == owner.sizes &&
        (kept.dense || !overlaps_itself(kept.sizes, kept.strides))) {
      kept.catch_up();
      keep_on_current_stream(buffer);
    } else {
      conform_buffer(op, parameter, buffer);
    }
  }
}

}  // namespace

optim::OptimizerParamState* find_state(const optim::Optimizer& optimizer, const Tensor& parameter) {
  const auto found = optimizer.state().find(parameter.unsafeGetTensorImpl());
  return found == optimizer.state().end() ? nullptr : found->second.get();
}

void set_state(optim::Optimizer& optimizer, const Tensor& parameter,
               std::unique_ptr<optim::OptimizerParamState> state) {
  if (state) {
    optimizer.state()[parameter.unsafeGetTensorImpl()] = std::move(state);
  } else {
    optimizer.state().erase(parameter.unsafeGetTensorImpl());
  }
}

void begin_update(const char* op, const Tensor& parameter) {
  const TensorImpl& self = floating_impl(op, parameter);
  leaf_sum(parameter).note_use_by("an optimizer's step");
  ACCRUE_CHECK(self.dense || !overlaps_itself(self.sizes, self.strides), op,
               ": elements of the parameter ", Describe{parameter},
               " share an address, so it cannot be updated. Clone it first.");
}

void fail_class(const char* op, const char* holder, const std::type_info& found,
                const std::type_info& wanted) {
  fail({op, ": ", holder, " has ", type_name(found), ", but needs ", type_name(wanted), "."});
}

void Stepper::set_kind(const OptimizerKind& kind, const optim::Optimizer& optimizer) {
  kind_ = &kind;
  kind.read_rule(kind.name, optimizer.defaults());
  check(optimizer);
}

void Stepper::check(const optim::Optimizer& optimizer) {
  ++scans_;
  rules_.clear();
  std::size_t count = 0;
  for (std::size_t group = 0; group < optimizer.param_groups().size(); ++group) {
    check_group(optimizer.param_groups()[group], group, count);
  }
  listed_.resize(count);
  if (slots_.size() == count) return;
  // A program that replaces its parameters expects the old ones to be freed.
  std::erase_if(slots_, [&](const auto& each) {
    return each.second.scan != scans_ && !find_state(optimizer, each.second.parameter);
  });
}

void Stepper::check_added(const optim::Optimizer& optimizer,
                          const optim::OptimizerParamGroup& added) {
  // The program may have edited the other groups, so only they can tell where a known parameter is.
  const auto is_known = [&](const Tensor& each) {
    return slots_.contains(each.unsafeGetTensorImpl());
  };
  if (std::ranges::any_of(added.params(), is_known)) check(optimizer);
  std::size_t count = listed_.size();
  check_group(added, optimizer.param_groups().size(), count);
}

/// Enters the group's parameters in `listed_` from position `count` on, and advances that.
void Stepper::check_group(const optim::OptimizerParamGroup& own, std::size_t group,
                          std::size_t& count) {
  const char* op = name();
  if (kind_) rules_.push_back(kind_->read_rule(op, own.options()));
  for (const Tensor& parameter : own.params()) {
    strided_impl(op, parameter);
    ACCRUE_CHECK(parameter.is_leaf(), op, ": the parameter ", Describe{parameter},
                 " is not a leaf. Pass the tensor that it was computed from, or detach it.");
    // A parameter that is where it was in the last step needs no search.
    const bool in_place = count < listed_.size() && listed_[count]->parameter.is_same(parameter);
    ParameterSlot& slot = in_place ? *listed_[count] : slots_[parameter.unsafeGetTensorImpl()];
    if (slot.scan == scans_) {
      ACCRUE_CHECK(slot.group == group, op, ": the parameter ", Describe{parameter},
                   " is in both group ", slot.group, " and group ", group, ". Keep it in one.");
      continue;
    }
    if (!slot.master) {
      slot.parameter = parameter;
      slot.master = MasterCopy::of(parameter);
    }
    slot.scan = scans_;
    slot.group = group;
    if (count == listed_.size()) listed_.push_back(&slot);
    listed_[count++] = &slot;
  }
}

void Stepper::conform(const char* op, ParameterSlot& slot,
                      optim::OptimizerParamState& state) const {
  if (!kind_->moments) return kind_->conform(op, listed_, state);
  conform_moments(op, slot.parameter, kind_->moments(op, slot, state), kind_->required);
}

Moments Stepper::start(optim::Optimizer& optimizer, ParameterSlot& slot) const {
  const UpdateRule& rule = rules_[slot.group];
  if (!rule.uses[0]) return {&slot.velocity_steps, {}};
  auto& entry = optimizer.state()[slot.parameter.unsafeGetTensorImpl()];
  if (!entry) entry = kind_->make_state();
  const Moments state = kind_->moments(kind_->name, slot, *entry);
  conform_moments(kind_->name, slot.parameter, state, kind_->required);
  for (std::size_t k = 0; k < rule.uses.size(); ++k) {
    if (!rule.uses[k] || state.buffers[k]->defined()) continue;
    *state.buffers[k] =
        full_like(slot.parameter, rule.initial, compute_type(slot.parameter.dtype()));
  }
  return state;
}

/// Does all that can fail, and changes no value that the user can see.
void Stepper::prepare(optim::Optimizer& optimizer, Update& update) const {
  const char* op = kind_->name;
  ParameterSlot& slot = *update.slot;
  begin_update(op, slot.parameter);
  if (impl(update.gradient).sparse) {
    const UpdateRule::Sparse sparse = rules_[slot.group].sparse;
    ACCRUE_CHECK(sparse != UpdateRule::Sparse::Refused, op, ": the parameter ",
                 Describe{slot.parameter}, " has a sparse gradient. Use SGD for it, or Adagrad ",
                 "without weight decay, or a dense embedding.");
    if (sparse == UpdateRule::Sparse::MadeDense) update.gradient = update.gradient.to_dense();
  }

  update.state = start(optimizer, slot);
  const ScalarType type = impl(slot.parameter).dtype;
  if (impl(update.gradient).sparse || compute_type(type) == type) {
    slot.master->follow(op);
  } else {
    slot.master->refresh(op);
  }
}

void Stepper::apply(std::span<const Update> batch) {
  const char* op = kind_->name;
  const UpdateRule& rule = rules_[batch[0].slot->group];
  const std::size_t count = batch.size();
  const std::size_t buffers = std::ranges::count(rule.uses, true);
  const std::size_t writes = count * (rule.kernel == Op::Sgd ? 3 : 5);
  operands_.resize(writes + count);
  // The lists of unused buffers and of rounded results start out absent.
  std::fill_n(operands_.begin() + (buffers + 1) * count, writes - (buffers + 1) * count, Operand());
  for (std::size_t i = 0; i < count; ++i) {
    operands_[i] = operand(batch[i].slot->parameter);
    for (std::size_t k = 0; k < buffers; ++k) {
      const Tensor& buffer = *batch[i].state.buffers[k];
      before_write(impl(buffer));
      impl(buffer).storage->bump_version();
      operands_[(k + 1) * count + i] = operand(buffer);
    }
    operands_[writes + i] = operand(batch[i].gradient);
  }

  const std::span<const Operand> all = operands_;
  if (find_overlap(all.first(count), all.subspan(writes))) [[unlikely]] {
    // Distinct tensors over one memory: update them one after the other.
    for (Update alone : batch) {
      alone.gradient = duplicate(op, alone.gradient, alone.gradient.scalar_type());
      apply({&alone, 1});
    }
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const ParameterSlot& slot = *batch[i].slot;
    before_write(impl(slot.parameter));
    if (!slot.master->values().defined()) continue;
    // An earlier launch of this step may have written its memory.
    if (!slot.master->in_sync()) slot.master->refresh(op);
    operands_[writes - count + i] = std::exchange(operands_[i], operand(slot.master->values()));
  }
  const kernel::Params params = step_params(rule, *batch[0].state.steps);
  launch(op, *rule.kernel, {all.first(writes), all.subspan(writes), params});
  for (const Update& each : batch) {
    if (buffers > 0) ++*each.state.steps;
    impl(each.slot->parameter).storage->bump_version();
  }
  // Only at the end, since slices of one tensor share its version.
  for (const Update& each : batch) each.slot->master->mark_in_sync();
}

void Stepper::apply_fused() {
  // Updates with equal keys share a launch.
  const auto key = [&](const Update& update) {
    const std::size_t group = update.slot->group;
    const TensorImpl& gradient = impl(update.gradient);
    return std::tuple(group, gradient.sparse != nullptr, gradient.device.type(),
                      gradient.device.index(), phase(rules_[group], *update.state.steps));
  };
  if (!std::ranges::is_sorted(updates_, {}, key)) std::ranges::sort(updates_, {}, key);
  for (auto first = updates_.begin(), last = first; first != updates_.end(); first = last) {
    last = std::ranges::upper_bound(first, updates_.end(), key(*first), {}, key);
    if (impl(first->gradient).sparse) {
      for (const Update& each : std::span(first, last)) {
        each.slot->master->add_rows(kind_->name, each.gradient, -rules_[each.slot->group].sgd.lr);
      }
    } else {
      apply({first, last});
    }
  }
}

void Stepper::release() noexcept {
  // SGD takes a velocity that exists for one that has begun, so a failed step leaves no new one.
  for (const Update& each : updates_) {
    Tensor* velocity = each.state.buffers[0];
    if (velocity && *each.state.steps == 0 && rules_[each.slot->group].kernel == Op::Sgd) {
      velocity->reset();
    }
  }
  // A handle to a gradient must not outlive the step, or its memory could not be reused.
  updates_.clear();
}

Tensor Stepper::step(optim::Optimizer& optimizer, const optim::Optimizer::LossClosure& closure) {
  Tensor loss;
  if (closure) {
    const AutoGradMode record(true);
    loss = closure();
  }
  const NoGradGuard no_grad;
  struct Release {
    ~Release() { stepper.release(); }
    Stepper& stepper;
  } const at_exit{*this};

  check(optimizer);
  for (ParameterSlot* slot : listed_) {
    const Tensor& gradient = checked_grad(kind_->name, slot->parameter);
    if (gradient.defined()) prepare(optimizer, updates_.emplace_back(Update{slot, gradient, {}}));
  }
  if (!kind_->compose) {
    apply_fused();
    return loss;
  }
  for (const Update& each : updates_) {
    ++*each.state.steps;
    kind_->compose(optimizer.param_groups()[each.slot->group].options(), each);
  }
  return loss;
}

}  // namespace accrue::detail
