// The tree of modules.
#include <accrue/expanding_array.h>

#include "runtime/nn/module_state.h"
#include "runtime/support/text.h"

namespace accrue {
namespace detail {

using nn::Module;

void fail_missing_key(std::string_view key) {
  fail({"OrderedDict: there is no entry named \"", key, "\"."});
}

void fail_repeated_key(std::string_view key) {
  fail({"OrderedDict: there is already an entry named \"", key, "\"."});
}

void fail_array_length(std::size_t given, std::size_t wanted) {
  fail({"ExpandingArray: the list has ", given, " values. Pass ", wanted, ", or a single number."});
}

void fail_empty_holder(const std::type_info& type) {
  fail({"ModuleHolder: this holder of ", type_name(type),
        " is empty. Assign it a module before using it."});
}

namespace {

void check_not_container(const char* op, const Module& module, std::string_view child) {
  ACCRUE_CHECK(!is_container(module), op, ": ", module.name(), " would go on using its old \"",
               child, "\". Make a new container, or use a ModuleDict's update and pop.");
}

void print(std::ostream& out, const Module& module, const std::string& indent) {
  module.pretty_print(out);
  const Registry<ModulePtr>& children = ModuleState::of(module).children;
  if (children.entries.empty()) return;
  out << "(\n";
  for (const auto& [key, child] : children) {
    out << indent << "  (" << key << "): ";
    print(out, *child, indent + "  ");
    out << '\n';
  }
  out << indent << ')';
}

}  // namespace
}  // namespace detail

namespace nn {

using detail::ModulePtr;
using detail::ModuleState;

Module::Module() : state_(std::make_unique<ModuleState>()) {}
Module::Module(std::string_view name) : Module() { state_->name = name; }
Module::Module(const Module& other)
    : enable_shared_from_this(other), state_(std::make_unique<ModuleState>(*other.state_)) {}
Module::~Module() = default;

Module& Module::operator=(const Module& other) {
  if (this != &other) state_ = std::make_unique<ModuleState>(*other.state_);
  return *this;
}

Tensor& Module::register_parameter(std::string_view name, Tensor tensor, bool requires_grad) {
  state_->parameters.check_name("register_parameter", name);
  if (tensor.defined()) {
    tensor.requires_grad_(requires_grad);
  } else if (requires_grad) {
    detail::warn({"register_parameter: \"", name, "\" is undefined, so nothing will be trained. ",
                  "To reserve the name, pass requires_grad = false."});
  }
  return state_->add_tensor(&ModuleState::parameters, name, std::move(tensor));
}

Tensor& Module::register_buffer(std::string_view name, Tensor tensor) {
  state_->buffers.check_name("register_buffer", name);
  return state_->add_tensor(&ModuleState::buffers, name, std::move(tensor));
}

void Module::add_child(std::string_view name, ModulePtr child) {
  state_->children.check_name("register_module", name);
  ModuleState::adopt("register_module", *this, name, child);
  state_->children.add(name, std::move(child));
}

void Module::replace_child(std::string_view name, ModulePtr child) {
  detail::check_not_container("replace_module", *this, name);
  ModuleState::replace_child("replace_module", *this, name, std::move(child));
}

void Module::unregister_module(std::string_view name) {
  detail::check_not_container("unregister_module", *this, name);
  state_->children.remove("unregister_module", name);
}

ModulePtr Module::shared(const char* op) const {
  ModulePtr self = std::const_pointer_cast<Module>(weak_from_this().lock());
  ACCRUE_CHECK(self, op, ": ", name(), " is not held by a shared pointer, so it cannot list ",
               "itself. Pass include_self = false to modules(), or hold it in one.");
  return self;
}

std::vector<Tensor> Module::parameters(bool recurse) const {
  std::vector<Tensor> list;
  state_->list_tensors(&ModuleState::parameters, recurse, list);
  return list;
}

std::vector<Tensor> Module::buffers(bool recurse) const {
  std::vector<Tensor> list;
  state_->list_tensors(&ModuleState::buffers, recurse, list);
  return list;
}

std::vector<ModulePtr> Module::children() const {
  std::vector<ModulePtr> list;
  for (const auto& entry : state_->children) list.push_back(entry.value);
  return list;
}

std::vector<ModulePtr> Module::modules(bool include_self) const {
  std::vector<ModulePtr> list;
  visit_modules({}, include_self,
                [&](std::string_view /*path*/, const ModulePtr& each) { list.push_back(each); });
  return list;
}

void Module::visit_parameters(bool recurse, const Visitor<Tensor>& visit) const {
  state_->visit_tensors(&ModuleState::parameters, {}, recurse, visit);
}

void Module::visit_buffers(bool recurse, const Visitor<Tensor>& visit) const {
  state_->visit_tensors(&ModuleState::buffers, {}, recurse, visit);
}

void Module::visit_children(const Visitor<ModulePtr>& visit) const {
  for (const auto& [key, child] : state_->children) visit(key, child);
}

void Module::visit_modules(std::string_view prefix, bool include_self,
                           const Visitor<ModulePtr>& visit) const {
  if (include_self) visit(prefix, shared("Module::modules"));
  for (const auto& [key, child] : state_->children) {
    const std::string path = ModuleState::join(prefix, key);
    visit(path, child);
    child->visit_modules(path, false, visit);
  }
}

void Module::apply(const std::function<void(Module&)>& function) { apply_as<Module>(function, {}); }

void Module::walk(std::string_view path,
                  const std::function<void(std::string_view, Module&)>& visit) const {
  visit(path, const_cast<Module&>(*this));
  // A copy, since `visit` may register or replace modules.
  for (const auto& [key, child] : std::deque(state_->children.entries)) {
    child->walk(ModuleState::join(path, key), visit);
  }
}

void Module::train(bool on) {
  for (const auto& entry : state_->children) entry.value->train(on);
  state_->training = on;
}

bool Module::is_training() const noexcept { return state_->training; }

void Module::to(Device where, ScalarType type, bool non_blocking) {
  state_->convert(dtype(type).device(where));
  for (const auto& entry : state_->children) entry.value->to(where, type, non_blocking);
}

void Module::to(ScalarType type, bool non_blocking) {
  state_->convert(type);
  for (const auto& entry : state_->children) entry.value->to(type, non_blocking);
}

void Module::to(Device where, bool non_blocking) {
  state_->convert(where);
  for (const auto& entry : state_->children) entry.value->to(where, non_blocking);
}

void Module::zero_grad(bool set_to_none) {
  for (const auto& entry : state_->children) entry.value->zero_grad(set_to_none);
  for (const auto& entry : state_->parameters) {
    if (entry.value.defined()) detail::leaf_sum(entry.value).clear(set_to_none);
  }
}

void Module::read_name(const std::function<void(std::string_view)>& receive) const {
  receive(state_->name.empty() ? detail::type_name(typeid(*this)) : state_->name);
}

void Module::pretty_print(std::ostream& out) const { out << name(); }

std::ostream& operator<<(std::ostream& out, const Module& module) {
  detail::print(out, module, "");
  return out;
}

}  // namespace nn
}  // namespace accrue
