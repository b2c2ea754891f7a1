#include "runtime/io/parts.h"
#include "runtime/optim/stepper.h"

namespace accrue::detail {
namespace {

using optim::OptimizerOptions;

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
  ACCRUE_CHECK(stepper.rule_reader(), op, ": the state of an optimizer of your own is unknown. ",
               "Leave it out, and keep its tensors as buffers of the model.");
  stepper.check(optimizer.param_groups());
  return stepper;
}

/// PyTorch's names for ParameterState::buffers.
struct BufferNames {
  explicit BufferNames(const Stepper& stepper) {
    if (stepper.name() != "SGD") return;
    all = {"momentum_buffer"};
    required = 1;
  }

  std::vector<const char*> all = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  std::size_t required = 2;  ///< How many of them exist once a step has been counted.
};

/// Calls `visit(name, setting)` with a reference to each double or bool of checked options.
template <class Visit>
void for_each_setting(OptimizerOptions& any, const Visit& visit) {
  const auto visit_adam = [&](auto& options) {
    visit("lr", options.lr());
    visit("beta1", std::get<0>(options.betas()));
    visit("beta2", std::get<1>(options.betas()));
    visit("eps", options.eps());
    visit("weight_decay", options.weight_decay());
    visit("amsgrad", options.amsgrad());
  };
  if (auto* adam = dynamic_cast<optim::AdamOptions*>(&any)) return visit_adam(*adam);
  if (auto* adamw = dynamic_cast<optim::AdamWOptions*>(&any)) return visit_adam(*adamw);
  auto& sgd = static_cast<optim::SGDOptions&>(any);
  visit("lr", sgd.lr());
  visit("momentum", sgd.momentum());
  visit("dampening", sgd.dampening());
  visit("weight_decay", sgd.weight_decay());
  visit("nesterov", sgd.nesterov());
}

void read_settings(ArchiveReader& in, const std::string& prefix, OptimizerOptions& options) {
  for_each_setting(options, [&]<class T>(const char* name, T& setting) {
    if constexpr (std::is_same_v<T, bool>) {
      setting = in.count(prefix + name, 1) == 1;
    } else {
      setting = in.real(prefix + name);
    }
  });
}

ParameterState read_state(ArchiveReader& in, const std::string& name, const ParameterState& old,
                          const BufferNames& buffers) {
  const std::string prefix = state_prefix(name);
  const auto group = static_cast<std::size_t>(in.count(prefix + "group"));
  ACCRUE_CHECK(group == old.group, in.op(), ": the parameter ", excerpt(name), " is in group ",
               group, " in the file, but in group ", old.group, " of this optimizer.");

  ParameterState state = old;
  state.buffers = {};
  state.steps = in.count(prefix + "step");
  const ScalarType wide = compute_type(old.parameter.dtype());
  for (std::size_t k = 0; k < buffers.all.size(); ++k) {
    const std::string key = prefix + buffers.all[k];
    if (in.has_tensor(key) || (state.steps > 0 && k < buffers.required)) {
      state.buffers[k] = read_like(in, key, old.parameter, wide);
    }
  }
  return state;
}

/// Undefined if the file has none, or the parameter needs none.
Tensor read_master(ArchiveReader& in, const std::string& name, const Tensor& parameter) {
  const std::string key = state_prefix(name) + "master";
  const ScalarType wide = compute_type(parameter.dtype());
  if (wide == parameter.dtype() || !in.has_tensor(key)) return {};
  return read_like(in, key, parameter, wide);
}

}  // namespace

void save_optimizer(ArchiveWriter& out, optim::Optimizer& optimizer, const Weights& weights) {
  const Stepper& stepper = checked_stepper(out.op(), optimizer);
  out.add_metadata(kKind, stepper.name());
  for (std::size_t i = 0; i < optimizer.param_groups().size(); ++i) {
    for_each_setting(optimizer.param_groups()[i].options(), [&](const char* name, double setting) {
      out.add_number(group_prefix(i) + name, setting);
    });
  }

  const BufferNames buffers(stepper);
  for (const ParameterState* each : stepper.states()) {
    const ParameterState& state = *each;
    const std::string prefix = state_prefix(weights.name_of(state.parameter));
    out.add_number(prefix + "group", state.group);
    out.add_number(prefix + "step", state.steps);
    // The parameter's type or sizes may have changed since its last step.
    const ScalarType wide = compute_type(state.parameter.dtype());
    const auto add = [&](const char* name, const Tensor& kept) {
      if (!kept.defined()) return;
      ACCRUE_CHECK(kept.sizes() == state.parameter.sizes(), out.op(), ": the parameter ",
                   Describe{state.parameter}, " had sizes ", kept.sizes(),
                   " in earlier steps. Make a new optimizer for it.");
      out.add(prefix + name, kept.to(wide));
    };
    for (std::size_t k = 0; k < buffers.all.size(); ++k) add(buffers.all[k], state.buffers[k]);
    if (wide == state.parameter.dtype() || !state.master->values().defined()) continue;
    state.master->follow("save_checkpoint");
    add("master", state.master->values());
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
    read_settings(in, group_prefix(i), *trial);
    stepper.rule_reader()(concat({in.op(), ": group ", i}).c_str(), *trial);
    // In place, since a scheduler may hold a reference to the options.
    in.defer([&in, &options, i] { read_settings(in, group_prefix(i), options); });
  }

  const BufferNames buffers(stepper);
  for (ParameterState* state : stepper.states()) {
    const std::string& name = weights.name_of(state->parameter);
    in.defer([state, saved = read_state(in, name, *state, buffers),
              master = read_master(in, name, state->parameter)] {
      *state = saved;
      state->master->restore("load_checkpoint", master);
    });
  }
  in.check_all_read(kOptimizerPrefix, "optimizer");
}

}  // namespace accrue::detail
