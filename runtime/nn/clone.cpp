// Deep copies of modules.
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
  RandomTicket draw() override { return {0, 0}; }
  RandomTicket draw_from(const Generator& /*generator*/) override { return draw(); }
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

void Module::register_option(std::string_view name, Tensor& member, Tensor& option) {
  if (member.defined()) option = member.detach();
  member = register_buffer(name, option);
}

std::shared_ptr<Module> Module::with_same_mode(std::shared_ptr<Module> copy) const {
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
    reset(*copy);
  }
  check_same_count(*this, "parameters", source.parameters, made.parameters);
  check_same_count(*this, "buffers", source.buffers, made.buffers);
  check_same_count(*this, "children", source.children, made.children);
  copy_tensors(source.parameters, made.parameters, device);
  copy_tensors(source.buffers, made.buffers, device);
  for (const auto& [key, child] : source.children) {
    // The copy's members point to the children that reset() made, so those change in place.
    const Module& old = *child;
    Module& fresh = *made.children.at(kClone, key);
    ACCRUE_CHECK(&fresh != &old && typeid(fresh) == typeid(old), kClone, ": the reset() of ",
                 name(), " must register a new ", old.name(), " as \"", key, "\".");
    fresh.become(*detail::clone_of_same_class(old, device));
  }
  made.move_to({});
  return owner;
}

}  // namespace nn
}  // namespace accrue
