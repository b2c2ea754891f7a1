// The tree of modules.
#include <accrue/grad_mode.h>
#include <accrue/nn/module.h>

#include <deque>
#include <set>
#include <string>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/support/text.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {
namespace detail {

using nn::Module;
using ModulePtr = std::shared_ptr<Module>;

void fail_missing_key(std::string_view key) {
  fail({"OrderedDict: there is no entry named \"", key, "\"."});
}

void fail_empty_holder(const std::type_info& type) {
  fail({"ModuleHolder: this holder of ", type_name(type),
        " is empty. Assign it a module before using it."});
}

/// Entries of one kind. References to them stay valid as others are added.
template <class T>
struct Registry {
  struct Entry {
    std::string name;
    T value;
  };

  void check_name(const char* op, std::string_view name) const {
    ACCRUE_CHECK(!name.empty() && name.find('.') == std::string_view::npos, op, ": the name \"",
                 name, "\" is empty or holds a dot.");
    ACCRUE_CHECK(!names.contains(name), op, ": the name \"", name, "\" is already taken.");
  }
  T& add(std::string_view name, T value) {
    names.emplace(name);
    return entries.emplace_back(Entry{std::string(name), std::move(value)}).value;
  }
  auto begin() const { return entries.begin(); }
  auto end() const { return entries.end(); }

  std::deque<Entry> entries;
  std::set<std::string, std::less<>> names;
};

struct ModuleState {
  using Tensors = Registry<Tensor> ModuleState::*;

  static ModuleState& of(const Module& module) { return *module.state_; }

  static std::string join(std::string_view path, std::string_view name) {
    std::string joined(path);
    return joined.append(path.empty() ? "" : ".").append(name);
  }

  template <class Visit>
  void visit_tensors(Tensors kind, std::string_view prefix, bool recurse,
                     const Visit& visit) const {
    for (const auto& [key, tensor] : this->*kind) {
      if (tensor.defined()) visit(join(prefix, key), tensor);
    }
    if (!recurse) return;
    for (const auto& [key, child] : children) {
      of(*child).visit_tensors(kind, join(prefix, key), true, visit);
    }
  }

  /// The same without the cost of the paths, as training loops ask in every step.
  void list_tensors(Tensors kind, bool recurse, std::vector<Tensor>& list) const {
    for (const auto& entry : this->*kind) {
      if (entry.value.defined()) list.push_back(entry.value);
    }
    if (!recurse) return;
    for (const auto& entry : children) of(*entry.value).list_tensors(kind, true, list);
  }

  Tensor& add_tensor(Tensors kind, std::string_view key, Tensor tensor) {
    if (tensor.defined()) tensor.set_label(join(path, key));
    return (this->*kind).add(key, std::move(tensor));
  }

  void move_to(std::string new_path) {
    path = std::move(new_path);
    const auto label = [](const std::string& full, const Tensor& each) { each.set_label(full); };
    visit_tensors(&ModuleState::parameters, path, false, label);
    visit_tensors(&ModuleState::buffers, path, false, label);
    for (const auto& [key, child] : children) of(*child).move_to(join(path, key));
  }

  /// Converts the module's own tensors.
  void convert(TensorOptions target) const {
    ACCRUE_CHECK(isFloatingType(target.dtype()), "Module::to: ", target.dtype(),
                 " is not a floating type.");
    const NoGradGuard no_grad;
    const auto convert_one = [&](const std::string& /*path*/, const Tensor& tensor) {
      const Tensor moved =
          tensor.to(tensor.is_floating_point() ? target : target.dtype(tensor.scalar_type()));
      if (moved.is_same(tensor)) return;
      tensor.set_data(moved);
      leaf_sum(tensor).convert();
    };
    visit_tensors(&ModuleState::parameters, {}, false, convert_one);
    visit_tensors(&ModuleState::buffers, {}, false, convert_one);
  }

  std::string name;
  std::string path;  ///< From the root of the tree that the module last joined.
  bool training = true;
  Registry<Tensor> parameters;
  Registry<Tensor> buffers;
  Registry<ModulePtr> children;
};

namespace {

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
  if (tensor.defined()) tensor.requires_grad_(requires_grad);
  return state_->add_tensor(&ModuleState::parameters, name, std::move(tensor));
}

Tensor& Module::register_buffer(std::string_view name, Tensor tensor) {
  state_->buffers.check_name("register_buffer", name);
  return state_->add_tensor(&ModuleState::buffers, name, std::move(tensor));
}

void Module::add_child(std::string_view name, ModulePtr child) {
  state_->children.check_name("register_module", name);
  ACCRUE_CHECK(child, "register_module: the module for \"", name, "\" is null.");
  child->apply([&](const Module& each) {
    ACCRUE_CHECK(&each != this, "register_module: \"", name, "\" would make a module hold itself.");
  });
  child->state_->move_to(ModuleState::join(state_->path, name));
  state_->children.add(name, std::move(child));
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
  if (include_self) {
    const auto self = std::const_pointer_cast<Module>(weak_from_this().lock());
    ACCRUE_CHECK(self, "Module::modules: ", name(), " is not held by a shared pointer, so it ",
                 "cannot list itself. Pass include_self = false.");
    visit(prefix, self);
  }
  for (const auto& [key, child] : state_->children) {
    const std::string path = ModuleState::join(prefix, key);
    visit(path, child);
    child->visit_modules(path, false, visit);
  }
}

void Module::apply(const std::function<void(Module&)>& function) {
  function(*this);
  for (const ModulePtr& child : children()) child->apply(function);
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
