// Modules that hold other modules.
#include <accrue/nn/containers.h>

#include <algorithm>
#include <string>

#include "runtime/nn/module_state.h"
#include "runtime/support/text.h"

namespace accrue {
namespace detail {

void fail_value_type(const char* what, const std::type_info& found, const std::type_info& wanted) {
  fail({"AnyModule: ", what, " is of type ", type_name(found), ", not ", type_name(wanted), "."});
}

void fail_argument_count(const nn::Module& module, std::size_t given) {
  fail({module.name(), ": forward cannot be called with ", given, " arguments."});
}

bool is_container(const nn::Module& module) {
  return module.as<IndexedModules>() != nullptr || module.as<NamedModules>() != nullptr;
}

void IndexedModules::insert_at(std::size_t index, std::shared_ptr<nn::Module> module) {
  ACCRUE_CHECK(index <= list_.size(), name(), ": cannot insert at index ", index, " among ",
               list_.size(), " modules.");
  append(std::move(module));
  for (std::size_t i = list_.size() - 1; i > index; --i) std::swap(list_[i], list_[i - 1]);
  for (std::size_t i = index; i < list_.size(); ++i) {
    ModuleState::replace_child("ModuleList::insert", *this, std::to_string(i), list_[i]);
  }
}

void IndexedModules::append(std::shared_ptr<nn::Module> module) {
  append(std::to_string(list_.size()), std::move(module));
}

void IndexedModules::append(std::string_view name, std::shared_ptr<nn::Module> module) {
  list_.push_back(register_module(name, std::move(module)));
}

const std::shared_ptr<nn::Module>& IndexedModules::checked(std::size_t index) const {
  ACCRUE_CHECK(index < list_.size(), name(), ": index ", index, " is out of range for ",
               list_.size(), " modules.");
  return list_[index];
}

void IndexedModules::fail_type(std::size_t index, const std::type_info& wanted) const {
  const nn::Module& found = *list_[index];
  fail({name(), ": module ", index, " is a ", type_name(typeid(found)), ", not a ",
        type_name(wanted), "."});
}

void NamedModules::replace_member(std::string_view key, std::shared_ptr<nn::Module> module) {
  ModuleState::replace_child("ModuleDict::update", *this, key, std::move(module));
}

void NamedModules::remove_member(std::string_view key) {
  ModuleState::of(*this).children.remove("ModuleDict", key);
}

}  // namespace detail

namespace nn {

const std::type_info& AnyModule::type_info() const {
  ACCRUE_CHECK(module_, "AnyModule: it is empty. Assign it a module before using it.");
  const Module& module = *module_;
  return typeid(module);
}

AnyValue AnyModule::call(std::vector<AnyValue> arguments) const {
  ACCRUE_CHECK(module_, "AnyModule: it is empty. Assign it a module before calling forward.");
  return call_(*module_, arguments);
}

AnyModule AnyModule::clone(const std::optional<Device>& device) const {
  AnyModule copy = *this;
  if (module_) copy.module_ = detail::clone_of_same_class(*module_, device);
  return copy;
}

SequentialImpl::SequentialImpl(std::initializer_list<NamedAnyModule> members) : SequentialImpl() {
  for (const NamedAnyModule& member : members) push_back(member.name, member.module);
}

bool SequentialImpl::maps_tensors() const {
  return !steps_.empty() &&
         std::ranges::all_of(steps_, [](const AnyModule& step) { return step.map_ != nullptr; });
}

Tensor SequentialImpl::forward(Tensor input) const {
  if (!maps_tensors()) return run(detail::any_values(std::move(input))).get<Tensor>();
  for (const AnyModule& step : steps_) input = step.forward(std::move(input));
  return input;
}

AnyValue SequentialImpl::run(std::vector<AnyValue> arguments) const {
  ACCRUE_CHECK(!steps_.empty(), "Sequential: forward was called before any module was added.");
  AnyValue result = steps_[0].call(std::move(arguments));
  for (std::size_t i = 1; i < steps_.size(); ++i) result = steps_[i].any_forward(std::move(result));
  return result;
}

std::shared_ptr<Module> SequentialImpl::clone(const std::optional<Device>& device) const {
  if (typeid(*this) != typeid(SequentialImpl)) return Cloneable::clone(device);
  const auto copy = std::make_shared<SequentialImpl>();
  const auto children = named_children();
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    copy->push_back(children[i].key(), steps_[i].clone(device));
  }
  return with_same_mode(copy);
}

std::shared_ptr<Module> ModuleListImpl::clone(const std::optional<Device>& device) const {
  if (typeid(*this) != typeid(ModuleListImpl)) return Cloneable::clone(device);
  const auto copy = std::make_shared<ModuleListImpl>();
  for (const auto& each : list()) copy->push_back(each->clone(device));
  return with_same_mode(copy);
}

void SequentialImpl::push_back(AnyModule module) {
  append(module.ptr());
  steps_.push_back(std::move(module));
}

void SequentialImpl::push_back(std::string_view name, AnyModule module) {
  append(name, module.ptr());
  steps_.push_back(std::move(module));
}

FunctionalImpl::FunctionalImpl(std::function<Tensor(Tensor)> function)
    : Cloneable("Functional"), function_(std::move(function)) {
  ACCRUE_CHECK(function_, "Functional: the function is empty.");
}

}  // namespace nn
}  // namespace accrue
