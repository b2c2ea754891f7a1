// Modules that hold lists of other modules.
#include <accrue/nn/containers.h>

#include <string>

#include "runtime/core/check.h"
#include "runtime/support/text.h"

namespace accrue {
namespace detail {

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

}  // namespace detail

namespace nn {

SequentialImpl::SequentialImpl(std::initializer_list<NamedAnyModule> members) : SequentialImpl() {
  for (const NamedAnyModule& member : members) push_back(member.name, member.module);
}

Tensor SequentialImpl::forward(Tensor input) const {
  ACCRUE_CHECK(!steps_.empty(), "Sequential: forward was called before any module was added.");
  for (const AnyModule& step : steps_) input = step.forward(std::move(input));
  return input;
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
    : Module("Functional"), function_(std::move(function)) {
  ACCRUE_CHECK(function_, "Functional: the function is empty.");
}

}  // namespace nn
}  // namespace accrue
