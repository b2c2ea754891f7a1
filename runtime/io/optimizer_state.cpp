// An optimizer in a checkpoint.
#include "runtime/io/parts.h"
#include "runtime/optim/fields.h"
#include "runtime/optim/stepper.h"

namespace accrue::detail {
namespace {

using optim::OptimizerOptions;
using optim::OptimizerParamState;

constexpr const char* kOptimizerPrefix = "accrue/optimizer/";
constexpr const char* kKind = "accrue/optimizer/kind";

std::string group_prefix(std::size_t group) {
  return kOptimizerPrefix + ("groups/" + std::to_string(group)) + '/';
}
std::string state_prefix(const std::string& name) {
  return kOptimizerPrefix + ("state/" + name) + '/';
}

Stepper& checked_stepper(const std::string& op, optim::Optimizer& optimizer) {
  Stepper& stepper = Stepper::of(optimizer);
  ACCRUE_CHECK(stepper.kind(), op, ": the state of an optimizer of your own is unknown. ",
               "Leave it out, and keep it in a file of its own with accrue::save.");
  stepper.check(optimizer);
  return stepper;
}

/// An undefined tensor and an option without a value are left out.
void save_fields(ArchiveWriter& out, const std::string& prefix, const std::vector<Field>& fields) {
  for (const Field& field : fields) {
    const std::string key = prefix + field.name;
    const auto save = [&]<class T>(const T* member) {
      if constexpr (std::is_same_v<T, std::deque<Tensor>>) {
        for (std::size_t i = 0; i < member->size(); ++i) {
          out.add(key + '/' + std::to_string(i), (*member)[i]);
        }
      } else if constexpr (std::is_same_v<T, Tensor>) {
        if (member->defined()) out.add(key, *member);
      } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
        if (*member) out.add_number(key, **member);
      } else {
        out.add_number(key, +*member);
      }
    };
    std::visit(save, field.member);
  }
}

void load_fields(ArchiveReader& in, const std::string& prefix, const std::vector<Field>& fields) {
  const auto tensor = [&](const std::string& key) {
    return in.has_tensor(key) ? in.tensor(key, in.dtype(key), in.entry(key).sizes) : Tensor();
  };
  for (const Field& field : fields) {
    const std::string key = prefix + field.name;
    const auto load = [&]<class T>(T* member) {
      if constexpr (std::is_same_v<T, std::deque<Tensor>>) {
        const auto next = [&] { return key + '/' + std::to_string(member->size()); };
        while (in.has_tensor(next())) member->push_back(tensor(next()));
      } else if constexpr (std::is_same_v<T, Tensor>) {
        *member = tensor(key);
      } else if constexpr (std::is_same_v<T, std::optional<std::int64_t>>) {
        *member = in.has_text(key) ? T(in.count(key, INT64_MAX)) : T();
      } else if constexpr (std::is_same_v<T, bool>) {
        *member = in.count(key, 1) == 1;
      } else if constexpr (std::is_same_v<T, double>) {
        *member = in.real(key);
      } else {
        *member = in.count(key, INT64_MAX);
      }
    };
    std::visit(load, field.member);
  }
}

/// The tensors among an entry's fields, which are in the order of Moments::buffers.
std::vector<Field> buffer_fields(OptimizerParamState& state) {
  std::vector<Field> fields = fields_of(state);
  std::erase_if(fields,
                [](const Field& each) { return !std::holds_alternative<Tensor*>(each.member); });
  return fields;
}

/// A parameter without an entry is saved as one with a new entry.
void save_state(ArchiveWriter& out, const std::string& prefix, const Stepper& stepper,
                ParameterSlot& slot, OptimizerParamState* state) {
  const OptimizerKind& kind = *stepper.kind();
  if (!kind.moments && &slot != stepper.slots().front()) return;
  const std::unique_ptr<OptimizerParamState> blank = kind.make_state();
  if (!state) state = blank.get();
  stepper.conform(out.op().c_str(), slot, *state);
  if (!kind.moments) return save_fields(out, prefix, fields_of(*state));
  out.add_number(prefix + "step", *kind.moments(kind.name, slot, *state).steps);
  save_fields(out, prefix, buffer_fields(*state));
}

/// Null if the parameter had no entry. It sets the count in `slot`, which is a copy.
std::unique_ptr<OptimizerParamState> load_state(ArchiveReader& in, const std::string& prefix,
                                                const Stepper& stepper, ParameterSlot& slot) {
  const OptimizerKind& kind = *stepper.kind();
  std::unique_ptr<OptimizerParamState> state = kind.make_state();
  if (!kind.moments) {
    if (!slot.parameter.is_same(stepper.slots().front()->parameter)) return nullptr;
    load_fields(in, prefix, fields_of(*state));
    stepper.conform(in.op().c_str(), slot, *state);
    return state;
  }

  const Moments moments = kind.moments(kind.name, slot, *state);
  *moments.steps = in.count(prefix + "step");
  const std::vector<Field> buffers = buffer_fields(*state);
  for (std::size_t k = 0; k < buffers.size(); ++k) {
    const std::string key = prefix + buffers[k].name;
    if (in.has_tensor(key) || (*moments.steps > 0 && k < kind.required)) {
      *moments.buffers[k] =
          read_like(in, key, slot.parameter, compute_type(slot.parameter.dtype()));
    }
  }
  // Some files hold a velocity of SGD that a failed step made, and no gradient has reached.
  const bool is_unused_velocity = moments.steps == &slot.velocity_steps && *moments.steps == 0;
  return moments.buffers[0]->defined() && !is_unused_velocity ? std::move(state) : nullptr;
}

/// Undefined if the file has none, or the parameter needs none.
Tensor load_master(ArchiveReader& in, const std::string& prefix, const Tensor& parameter) {
  const std::string key = prefix + "master";
  const ScalarType wide = compute_type(parameter.dtype());
  if (wide == parameter.dtype() || !in.has_tensor(key)) return {};
  return read_like(in, key, parameter, wide);
}

}  // namespace

void save_optimizer(ArchiveWriter& out, optim::Optimizer& optimizer, const Weights& weights) {
  const Stepper& stepper = checked_stepper(out.op(), optimizer);
  out.add_metadata(kKind, stepper.name());
  for (std::size_t i = 0; i < optimizer.param_groups().size(); ++i) {
    save_fields(out, group_prefix(i), fields_of(optimizer.param_groups()[i].options()));
  }
  for (ParameterSlot* slot : stepper.slots()) {
    const std::string prefix = state_prefix(weights.name_of(slot->parameter));
    out.add_number(prefix + "group", slot->group);
    save_state(out, prefix, stepper, *slot, find_state(optimizer, slot->parameter));
    if (const Tensor master = slot->master->to_save("save_checkpoint"); master.defined()) {
      out.add(prefix + "master", master);
    }
  }
}

void load_optimizer(ArchiveReader& in, optim::Optimizer& optimizer, const Weights& weights) {
  const Stepper& stepper = checked_stepper(in.op(), optimizer);
  ACCRUE_CHECK(in.has_text(kKind), in.op(), ": it was saved without an optimizer.");
  ACCRUE_CHECK(in.text(kKind) == stepper.name(), in.op(), ": it was saved with the optimizer ",
               excerpt(in.text(kKind)), ", but this one is ", stepper.name(), ".");

  for (std::size_t i = 0; i < optimizer.param_groups().size(); ++i) {
    OptimizerOptions& options = optimizer.param_groups()[i].options();
    const std::unique_ptr<OptimizerOptions> trial = options.clone();
    load_fields(in, group_prefix(i), fields_of(*trial));
    stepper.kind()->read_rule(concat({in.op(), ": group ", i}).c_str(), *trial);
    // In place, since a scheduler may hold a reference to the options.
    in.defer([&in, &options, i] { load_fields(in, group_prefix(i), fields_of(options)); });
  }

  for (ParameterSlot* slot : stepper.slots()) {
    const std::string& name = weights.name_of(slot->parameter);
    const std::string prefix = state_prefix(name);
    const auto group = static_cast<std::size_t>(in.count(prefix + "group"));
    ACCRUE_CHECK(group == slot->group, in.op(), ": the parameter ", excerpt(name), " is in group ",
                 group, " in the file, but in group ", slot->group, " of this optimizer.");
    ParameterSlot saved = *slot;
    const std::shared_ptr<OptimizerParamState> state = load_state(in, prefix, stepper, saved);
    in.defer([&optimizer, slot, saved, state, master = load_master(in, prefix, slot->parameter)] {
      *slot = saved;
      set_state(optimizer, slot->parameter, state ? state->clone() : nullptr);
      slot->master->restore("load_checkpoint", master);
    });
  }
  in.check_all_read(kOptimizerPrefix, "optimizer");
}

}  // namespace accrue::detail
