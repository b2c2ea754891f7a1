// Deep copies of modules.
#include <accrue/nn/containers.h>

#include <algorithm>
#include <set>

#include "runtime/core/scoped_value.h"
#include "runtime/nn/module_state.h"
#include "runtime/support/text.h"
#include "runtime/tensor/random.h"

namespace accrue {
namespace detail {
namespace {

constexpr const char* kClone = "Module::clone";

/// A clone's first values are thrown away, so they must not use up the program's random numbers.
class NoNumbers final : public RandomTape {
  RandomTicket draw() override { return {0, calls_++}; }
  RandomTicket draw_from(const Generator& /*generator*/) override { return draw(); }

  std::int64_t calls_ = 0;
};

template <class T>
void check_same_count(const nn::Module& original, const char* kind, const Registry<T>& has,
                      const Registry<T>& made) {
  ACCRUE_CHECK(has.entries.size() == made.entries.size(), kClone, ": ", original.name(), " has ",
               has.entries.size(), " ", kind, ", but its reset() registered ", made.entries.size(),
               ". Register them all in reset(), not in the constructor.");
}

void copy_tensors(const Registry<Tensor>& from, Registry<Tensor>& to,
                  const std::optional<Device>& device) {
  for (const auto& [key, source] : from) {
    const Tensor& target = to.at(kClone, key);
    ACCRUE_CHECK(source.defined() == target.defined(), kClone, ": \"", key,
                 "\" is undefined in only one of the module and what its reset() made.");
    if (!source.defined()) continue;
    ACCRUE_CHECK(!target.is_same(source), kClone,
                 ": reset() registered the original's own tensor as \"", key,
                 "\". Register a new one, such as its clone().");
    target.set_data(source.to(device.value_or(source.device()), false, /*copy=*/true));
  }
}

/// Whether `fresh` is a built-in container whose members can change one by one into `made`'s.
bool has_same_members(const nn::Module& fresh, const nn::Module& made) {
  const std::type_info& type = typeid(fresh);
  return (type == typeid(nn::SequentialImpl) || type == typeid(nn::ModuleListImpl) ||
          type == typeid(nn::ModuleDictImpl)) &&
         std::ranges::equal(ModuleState::of(fresh).children.entries,
                            ModuleState::of(made).children.entries,
                            [](const auto& a, const auto& b) {
                              const nn::Module &first = *a.value, &second = *b.value;
                              return a.name == b.name && typeid(first) == typeid(second);
                            });
}

/// The parameters that a clone's `reset` made, to find those that are replaced but still in use.
class FirstParameters {
 public:
  FirstParameters(const nn::Module& copy, const nn::Module& original) {
    std::set<const TensorImpl*> seen = all_of(original);
    for (const auto& each : copy.named_parameters()) {
      if (seen.insert(&impl(*each)).second) list_.emplace_back(each.key(), *each);
    }
  }

  void check_released(const nn::Module& copy) const {
    const std::set<const TensorImpl*> kept = all_of(copy);
    for (const auto& [path, first] : list_) {
      ACCRUE_CHECK(first.use_count() == 1 || kept.contains(&impl(first)), kClone,
                   ": the reset() of ", copy.name(), " keeps a handle to \"", path,
                   "\" or to its layer, which would not ",
                   "get the original's values. Reach it through the child that holds it.");
    }
  }

 private:
  static std::set<const TensorImpl*> all_of(const nn::Module& module) {
    std::set<const TensorImpl*> found;
    for (const Tensor& each : module.parameters()) found.insert(&impl(each));
    return found;
  }

  std::vector<std::pair<std::string, Tensor>> list_;
};

}  // namespace

ModulePtr clone_of_same_class(const nn::Module& module, const std::optional<Device>& device) {
  ModulePtr copy = module.clone(device);
  const nn::Module* made = copy.get();
  ACCRUE_CHECK(made && typeid(*made) == typeid(module), kClone, ": the clone() of ",
               type_name(typeid(module)), " did not give a module of that class.");
  return copy;
}

}  // namespace detail

namespace nn {

using detail::check_same_count;
using detail::copy_tensors;
using detail::kClone;
using detail::ModuleState;

std::shared_ptr<Module> Module::clone(const std::optional<Device>& /*device*/) const {
  const std::string type = detail::type_name(typeid(*this));
  detail::fail({kClone, ": ", type, " has no clone() of its own. Derive it from Cloneable<", type,
                ">, and register its parts in reset()."});
}

void Module::become(Module& /*other*/) {
  detail::fail({kClone, ": the child ", name(), " must derive from Cloneable."});
}

void Module::take_over(Module& other) {
  if (!detail::has_same_members(*this, other)) return become(other);
  state_->training = other.state_->training;
  for (const auto& [key, child] : state_->children) {
    child->take_over(*other.state_->children.at(kClone, key));
  }
}

void Module::register_option(std::string_view name, Tensor& member, Tensor& option) {
  if (member.defined()) option = member.detach();
  member = register_buffer(name, option);
}

std::shared_ptr<Module> Module::with_same_mode(std::shared_ptr<Module> copy) const {
  const ModuleState& made = *copy->state_;
  ACCRUE_CHECK(state_->parameters.entries.empty() && state_->buffers.entries.empty() &&
                   state_->children.entries.size() == made.children.entries.size(),
               kClone, ": something is registered on this ", name(),
               " beside its members. Register it on a module around it.");
  copy->state_->training = state_->training;
  return copy;
}

std::shared_ptr<Module> Module::finish_clone(Module* copy, const std::optional<Device>& device,
                                             void (*reset)(Module&)) const {
  std::shared_ptr<Module> owner(copy);
  const ModuleState& source = *state_;
  ModuleState& made = *copy->state_;
  made = {.name = source.name, .training = source.training};
  const NoGradGuard no_grad;
  {
    detail::NoNumbers numbers;
    const detail::ScopedValue<detail::RandomTape*> tape(detail::random_tape, &numbers);
    // It may register a tensor of the original's, which sets whether that requires grad.
    std::vector<std::pair<Tensor, bool>> modes;
    for (const Tensor& each : parameters()) modes.emplace_back(each, each.requires_grad());
    reset(*copy);
    for (const auto& [each, mode] : modes) {
      if (each.requires_grad() != mode) each.requires_grad_(mode);
    }
  }
  check_same_count(*this, "parameters", source.parameters, made.parameters);
  check_same_count(*this, "buffers", source.buffers, made.buffers);
  check_same_count(*this, "children", source.children, made.children);
  copy_tensors(source.parameters, made.parameters, device);
  copy_tensors(source.buffers, made.buffers, device);
  const detail::FirstParameters first(*copy, *this);
  for (const auto& [key, child] : source.children) {
    // The copy's members point to the children that reset() made, so those change in place.
    const Module& old = *child;
    Module& fresh = *made.children.at(kClone, key);
    ACCRUE_CHECK(&fresh != &old && typeid(fresh) == typeid(old), kClone, ": the reset() of ",
                 name(), " must register a new ", old.name(), " as \"", key, "\".");
    fresh.take_over(*detail::clone_of_same_class(old, device));
  }
  first.check_released(*copy);
  made.move_to({});
  return owner;
}

}  // namespace nn
}  // namespace accrue
