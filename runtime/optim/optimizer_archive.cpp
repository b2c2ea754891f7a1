// An optimizer in an archive. Parameters are known by their positions among all the groups'.
#include <accrue/grad_mode.h>
#include <accrue/serialize.h>

#include <string>

#include "runtime/core/text.h"
#include "runtime/optim/fields.h"
#include "runtime/optim/stepper.h"
#include "runtime/serialize/entries.h"

namespace accrue::detail {
namespace {

using serialize::InputArchive;
using serialize::OutputArchive;

/// An undefined tensor and an option without a value are left out.
void write_fields(OutputArchive& archive, const std::vector<Field>& fields) {
  for (const Field& field : fields) {
    const auto write = [&]<class T>(const T* member) {
      if constexpr (std::is_same_v<T, std::deque<Tensor>>) {
        archive.write(field.name, std::vector(member->begin(), member->end()));
      } else if constexpr (std::is_same_v<T, Tensor>) {
        if (member->defined()) archive.write(field.name, *member);
      } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
        if (*member) archive.write(field.name, **member);
      } else {
        archive.write(field.name, *member);
      }
    };
    std::visit(write, field.member);
  }
}

void read_fields(InputArchive& archive, const std::vector<Field>& fields) {
  const ArchiveScope& scope = ArchiveScope::of(archive);
  for (const Field& field : fields) {
    const bool is_there = scope.find(field.name);
    const auto value = [&](bool (SavedValue::*is_kind)() const, const char* kind) {
      return scope.value(field.name, is_kind, kind);
    };
    const auto read = [&]<class T>(T* member) {
      if constexpr (std::is_same_v<T, std::deque<Tensor>>) {
        const auto list = value(&SavedValue::isTensorList, "list of tensors").toTensorVector();
        member->assign(list.begin(), list.end());
      } else if constexpr (std::is_same_v<T, Tensor>) {
        *member = is_there ? value(&SavedValue::isTensor, "tensor").toTensor() : Tensor();
      } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
        *member = is_there ? T(value(&SavedValue::isInt, "integer").toInt()) : T();
      } else if constexpr (std::is_same_v<T, bool>) {
        *member = value(&SavedValue::isBool, "bool").toBool();
      } else if constexpr (std::is_same_v<T, double>) {
        *member = value(&SavedValue::isDouble, "real number").toDouble();
      } else {
        *member = value(&SavedValue::isInt, "integer").toInt();
      }
    };
    std::visit(read, field.member);
  }
}

template <class Base>
std::vector<Field> known_fields(const char* op, const Base& object) {
  std::vector<Field> fields = fields_of(const_cast<Base&>(object));
  if (fields.empty()) fail_override(op, typeid(object));
  return fields;
}

std::vector<std::int64_t> group_sizes(const optim::Optimizer& optimizer) {
  std::vector<std::int64_t> sizes(optimizer.param_groups().size());
  for (const ParameterSlot* slot : Stepper::of(optimizer).slots()) ++sizes[slot->group];
  return sizes;
}

std::string group_key(std::size_t group) { return "param_groups." + std::to_string(group); }
std::string state_key(std::size_t position) { return "state." + std::to_string(position); }
std::string master_key(std::size_t position) { return "master." + std::to_string(position); }

/// In memory of its own and in the parameter's layout, since kernels may round by layout.
Tensor copy_like(const std::string& op, const Tensor& saved, const Tensor& parameter) {
  return allocate_like(op.c_str(), impl(parameter), compute_type(parameter.dtype())).copy_(saved);
}

/// Returns each group's archive of options, having tried it on a copy.
std::vector<InputArchive> check_groups(InputArchive& archive, const optim::Optimizer& optimizer) {
  const ArchiveScope& scope = ArchiveScope::of(archive);
  const Stepper& stepper = Stepper::of(optimizer);
  const std::string_view kind =
      scope.value("optimizer", &SavedValue::isString, "name of an optimizer").toStringView();
  ACCRUE_CHECK(kind == stepper.name(), scope.op(), ": it was saved from the optimizer ",
               json_string(kind), ", but this one is ", stepper.name(), ".");
  const auto& groups = optimizer.param_groups();
  const std::vector<std::int64_t> saved =
      scope.value("group_sizes", &SavedValue::isIntList, "list of integers").toIntVector();
  const std::vector<std::int64_t> own = group_sizes(optimizer);
  ACCRUE_CHECK(saved == own, scope.op(), ": it has groups of ", IntArrayRef(saved),
               " parameters, but this optimizer has groups of ", IntArrayRef(own), ".");

  std::vector<InputArchive> options(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    archive.read(group_key(i), options[i]);
    const std::unique_ptr<optim::OptimizerOptions> trial = groups[i].options().clone();
    trial->serialize(options[i]);
    if (!stepper.kind()) continue;
    stepper.kind()->read_rule(concat({scope.op(), ": group ", i}).c_str(), *trial);
  }
  return options;
}

/// Null if the parameter had no entry.
std::unique_ptr<optim::OptimizerParamState> read_state(InputArchive& archive,
                                                       const Stepper& stepper, std::size_t position,
                                                       MakeState make) {
  InputArchive saved;
  if (!archive.try_read(state_key(position), saved)) return nullptr;
  std::unique_ptr<optim::OptimizerParamState> state = make();
  state->serialize(saved);
  if (!stepper.kind()) return state;

  const std::string& op = ArchiveScope::of(archive).op();
  ParameterSlot trial = *stepper.slots()[position];
  stepper.conform(op.c_str(), trial, *state);
  if (!stepper.kind()->moments) return state;
  for (Tensor* buffer : stepper.kind()->moments(op.c_str(), trial, *state).buffers) {
    if (buffer && buffer->defined()) *buffer = copy_like(op, *buffer, trial.parameter);
  }
  return state;
}

/// Undefined if the archive has none, or the parameter needs none.
Tensor read_master(InputArchive& archive, std::size_t position, const Tensor& parameter) {
  Tensor saved;
  if (compute_type(parameter.dtype()) == parameter.dtype()) return {};
  if (!archive.try_read(master_key(position), saved)) return {};
  const std::string& op = ArchiveScope::of(archive).op();
  ACCRUE_CHECK(saved.defined() && !saved.is_sparse() && saved.sizes() == parameter.sizes(), op,
               ": it has the master copy ", Describe{saved}, " for the parameter ",
               Describe{parameter}, ".");
  return copy_like(op, saved, parameter);
}

}  // namespace

void write_optimizer(OutputArchive& archive, const optim::Optimizer& optimizer) {
  constexpr const char* kOp = "Optimizer::save";
  const NoGradGuard no_grad;
  Stepper& stepper = Stepper::of(optimizer);
  stepper.check(optimizer);
  const auto write_nested = [&](const std::string& key, const auto& part) {
    OutputArchive nested;
    part.serialize(nested);
    archive.write(key, nested);
  };

  archive.write("optimizer", stepper.name());
  for (std::size_t i = 0; i < optimizer.param_groups().size(); ++i) {
    write_nested(group_key(i), optimizer.param_groups()[i].options());
  }
  archive.write("group_sizes", group_sizes(optimizer));
  for (std::size_t i = 0; i < stepper.slots().size(); ++i) {
    ParameterSlot& slot = *stepper.slots()[i];
    if (optim::OptimizerParamState* state = find_state(optimizer, slot.parameter)) {
      if (stepper.kind()) stepper.conform(kOp, slot, *state);
      write_nested(state_key(i), *state);
    }
    if (const Tensor master = slot.master->to_save(kOp); master.defined() && stepper.kind()) {
      archive.write(master_key(i), master);
    }
  }
}

void read_optimizer(InputArchive& archive, optim::Optimizer& optimizer, MakeState make) {
  const NoGradGuard no_grad;
  Stepper& stepper = Stepper::of(optimizer);
  stepper.check(optimizer);
  const std::span<ParameterSlot* const> slots = stepper.slots();
  std::vector<InputArchive> options = check_groups(archive, optimizer);
  std::vector<std::unique_ptr<optim::OptimizerParamState>> states;
  std::vector<Tensor> masters;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    states.push_back(read_state(archive, stepper, i, make));
    masters.push_back(read_master(archive, i, slots[i]->parameter));
  }

  // In place, since the program may hold a reference to the options.
  for (std::size_t i = 0; i < options.size(); ++i) {
    optimizer.param_groups()[i].options().serialize(options[i]);
  }
  for (std::size_t i = 0; i < slots.size(); ++i) {
    set_state(optimizer, slots[i]->parameter, std::move(states[i]));
    if (stepper.kind()) slots[i]->master->restore("Optimizer::load", masters[i]);
  }
}

}  // namespace accrue::detail

namespace accrue::optim {

void OptimizerOptions::serialize(serialize::OutputArchive& archive) const {
  detail::write_fields(archive, detail::known_fields("OptimizerOptions::serialize", *this));
}
void OptimizerOptions::serialize(serialize::InputArchive& archive) {
  detail::read_fields(archive, detail::known_fields("OptimizerOptions::serialize", *this));
}

void OptimizerParamState::serialize(serialize::OutputArchive& archive) const {
  detail::write_fields(archive, detail::known_fields("OptimizerParamState::serialize", *this));
}
void OptimizerParamState::serialize(serialize::InputArchive& archive) {
  detail::read_fields(archive, detail::known_fields("OptimizerParamState::serialize", *this));
}

void Optimizer::save(serialize::OutputArchive& archive) const {
  if (!stepper_->kind()) detail::fail_override("Optimizer::save", typeid(*this));
  detail::write_optimizer(archive, *this);
}

void Optimizer::load(serialize::InputArchive& archive) {
  if (!stepper_->kind()) detail::fail_override("Optimizer::load", typeid(*this));
  detail::read_optimizer(archive, *this, stepper_->kind()->make_state);
}

}  // namespace accrue::optim
