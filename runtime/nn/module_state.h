// What a module has registered.
#pragma once

#include <accrue/grad_mode.h>
#include <accrue/nn/module.h>

#include <deque>
#include <map>
#include <string>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

using ModulePtr = std::shared_ptr<nn::Module>;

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
    ACCRUE_CHECK(!positions.contains(name), op, ": the name \"", name, "\" is already taken.");
  }
  T& add(std::string_view name, T value) {
    positions.emplace(name, entries.size());
    return entries.emplace_back(Entry{std::string(name), std::move(value)}).value;
  }
  T& at(const char* op, std::string_view name) {
    const auto found = positions.find(name);
    ACCRUE_CHECK(found != positions.end(), op, ": nothing is registered as \"", name, "\".");
    return entries[found->second].value;
  }
  /// References to the other entries do not survive this.
  void remove(const char* op, std::string_view name) {
    at(op, name);
    const std::size_t gone = positions.extract(positions.find(name)).mapped();
    entries.erase(entries.begin() + static_cast<std::ptrdiff_t>(gone));
    for (auto& each : positions) each.second -= each.second > gone;
  }
  auto begin() const { return entries.begin(); }
  auto end() const { return entries.end(); }

  std::deque<Entry> entries;
  std::map<std::string, std::size_t, std::less<>> positions;
};

struct ModuleState {
  using Tensors = Registry<Tensor> ModuleState::*;

  static ModuleState& of(const nn::Module& module) { return *module.state_; }

  static std::string join(std::string_view path, std::string_view name) {
    return concat({path, path.empty() ? "" : ".", name});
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

  /// Checks that `child` may become the child of `parent` that is called `key`, and labels it so.
  static void adopt(const char* op, const nn::Module& parent, std::string_view key,
                    const ModulePtr& child) {
    ACCRUE_CHECK(child, op, ": the module for \"", key, "\" is null.");
    child->apply([&](const nn::Module& each) {
      ACCRUE_CHECK(&each != &parent, op, ": \"", key, "\" would make a module hold itself.");
    });
    of(*child).move_to(join(of(parent).path, key));
  }

  static void replace_child(const char* op, const nn::Module& parent, std::string_view key,
                            ModulePtr child) {
    ModulePtr& place = of(parent).children.at(op, key);
    adopt(op, parent, key, child);
    place = std::move(child);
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

/// Whether it is a Sequential, ModuleList or ModuleDict, which keep their own list of children.
bool is_container(const nn::Module& module);

/// `module.clone(device)`, which is an error if it gives another class.
ModulePtr clone_of_same_class(const nn::Module& module, const std::optional<Device>& device);

}  // namespace accrue::detail
