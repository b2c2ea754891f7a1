// The base of every layer and model: a tree of named parameters, buffers and other modules.
#pragma once

#include <accrue/nn/holder.h>
#include <accrue/nn/ordered_dict.h>
#include <accrue/tensor.h>

#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace accrue {

namespace detail {
struct ModuleState;
}

namespace serialize {
class InputArchive;
class OutputArchive;
}  // namespace serialize

namespace nn {

/// The base class of modules. Derive from it, register your parameters, buffers and children in the
/// constructor, and write a `forward` with any signature. A copy of a module shares its tensors and
/// children; use `clone` for a deep copy.
///
/// Lists such as `parameters()` put a module's own entries before its children's. A tensor that was
/// registered twice, such as a tied weight, is listed twice, but optimizers and clipping count it
/// once.
class Module : public std::enable_shared_from_this<Module> {
 public:
  Module();
  explicit Module(std::string_view name);
  Module(const Module& other);
  Module& operator=(const Module& other);
  virtual ~Module();

  // A name must not be empty or contain a dot, and must be unique among the module's parameters,
  // its buffers or its children. Each tensor is labelled with its dotted path, for error messages.

  /// Registers a parameter. An undefined tensor only reserves the name, and warns unless
  /// `requires_grad` is false.
  Tensor& register_parameter(std::string_view name, Tensor tensor, bool requires_grad = true);
  /// Registers a tensor that is converted by `to` and is saved, but is not trained.
  Tensor& register_buffer(std::string_view name, Tensor tensor);
  template <class T>
  std::shared_ptr<T> register_module(std::string_view name, std::shared_ptr<T> module) {
    add_child(name, module);
    return module;
  }
  template <class T>
  std::shared_ptr<T> register_module(std::string_view name, const ModuleHolder<T>& module) {
    return register_module(name, module.ptr());
  }
  /// Replaces the child called `name`.
  template <class T>
  std::shared_ptr<T> replace_module(std::string_view name, std::shared_ptr<T> module) {
    replace_child(name, module);
    return module;
  }
  template <class T>
  std::shared_ptr<T> replace_module(std::string_view name, const ModuleHolder<T>& module) {
    return replace_module(name, module.ptr());
  }
  void unregister_module(std::string_view name);

  std::vector<Tensor> parameters(bool recurse = true) const;
  std::vector<Tensor> buffers(bool recurse = true) const;
  std::vector<std::shared_ptr<Module>> children() const;
  /// This module and all its descendants. With `include_self`, the module must be owned by a shared
  /// pointer.
  std::vector<std::shared_ptr<Module>> modules(bool include_self = true) const;

  /// The same four lists, keyed by dotted path, such as "blocks.0.weight".
  OrderedDict<std::string, Tensor> named_parameters(bool recurse = true) const {
    return collect<Tensor>([&](const auto& add) { visit_parameters(recurse, add); });
  }
  OrderedDict<std::string, Tensor> named_buffers(bool recurse = true) const {
    return collect<Tensor>([&](const auto& add) { visit_buffers(recurse, add); });
  }
  OrderedDict<std::string, std::shared_ptr<Module>> named_children() const {
    return collect<std::shared_ptr<Module>>([&](const auto& add) { visit_children(add); });
  }
  OrderedDict<std::string, std::shared_ptr<Module>> named_modules(std::string_view prefix = {},
                                                                  bool include_self = true) const {
    return collect<std::shared_ptr<Module>>(
        [&](const auto& add) { visit_modules(prefix, include_self, add); });
  }

  /// Calls `function` on this module and then on each of its descendants.
  void apply(const std::function<void(Module&)>& function);
  /// These also accept a function that takes the module as a shared pointer, or that takes the
  /// module's dotted path as its first argument. Paths start with `prefix`.
  template <class Function>
  void apply(Function&& function, std::string_view prefix = {}) {
    apply_as<Module>(function, prefix);
  }
  template <class Function>
  void apply(Function&& function, std::string_view prefix = {}) const {
    apply_as<const Module>(function, prefix);
  }
  /// Returns a deep copy, on `device` if one is given. Gradients and hooks are not copied, and the
  /// random state does not change. Throws Error unless the class derives from Cloneable or
  /// overrides this.
  virtual std::shared_ptr<Module> clone(const std::optional<Device>& device = {}) const;
  /// A pointer to this module as a `T`, or null if it is not one. `T` is a module class or its
  /// holder.
  template <class T>
  auto* as() noexcept {
    if constexpr (detail::Holder<T>) {
      return dynamic_cast<typename T::ContainedType*>(this);
    } else {
      return dynamic_cast<T*>(this);
    }
  }
  template <class T>
  const auto* as() const noexcept {
    return const_cast<Module*>(this)->as<T>();
  }

  /// Sets training or eval mode on this module and its descendants. Modules start in training mode.
  virtual void train(bool on = true);
  void eval() { train(false); }
  virtual bool is_training() const noexcept;

  /// Converts the parameters, gradients and buffers of this module and its descendants. Handles to
  /// them, such as an optimizer's, stay valid. Integer and bool tensors keep their dtype.
  virtual void to(Device where, ScalarType type, bool non_blocking = false);
  virtual void to(ScalarType type, bool non_blocking = false);
  virtual void to(Device where, bool non_blocking = false);

  /// Makes the parameters' gradients undefined, or fills them with zeros if `set_to_none` is false.
  virtual void zero_grad(bool set_to_none = true);

  /// Writes the module's parameters and buffers by name, and a nested archive for each child. See
  /// <accrue/serialize.h>.
  virtual void save(serialize::OutputArchive& archive) const;
  /// Loads what `save` wrote. It checks all names, shapes and dtypes before it changes anything,
  /// and ignores entries that the module does not have. Handles to the tensors, such as an
  /// optimizer's, stay valid.
  virtual void load(serialize::InputArchive& archive);
  /// Whether a parent's `save` and `load` include this module.
  virtual bool is_serializable() const { return true; }

  /// The name that was given to the constructor, or by default the class's name.
  std::string name() const {
    std::string text;
    read_name([&](std::string_view piece) { text = piece; });
    return text;
  }
  /// Prints this module's line for `operator<<`, which adds the children.
  virtual void pretty_print(std::ostream& out) const;

 protected:
  /// @private
  /// Makes the tensor in `option` a buffer, and `member` too. A clone gets a handle of its own.
  void register_option(std::string_view name, Tensor& member, Tensor& option);
  /// @private
  std::shared_ptr<Module> with_same_mode(std::shared_ptr<Module> copy) const;

 private:
  template <class, class>
  friend class Cloneable;

  template <class T>
  using Visitor = std::function<void(std::string_view path, const T& value)>;

  template <class T, class Visit>
  static OrderedDict<std::string, T> collect(const Visit& visit) {
    OrderedDict<std::string, T> dict;
    visit([&](std::string_view path, const T& value) { dict.insert(std::string(path), value); });
    return dict;
  }

  template <class Target, class Function>
  void apply_as(Function& function, std::string_view prefix) const {
    walk(prefix, [&]([[maybe_unused]] std::string_view path, Target& module) {
      if constexpr (std::is_invocable_v<Function&, Target&>) {
        function(module);
      } else if constexpr (std::is_invocable_v<Function&, std::string, Target&>) {
        function(std::string(path), module);
      } else if constexpr (std::is_invocable_v<Function&, std::shared_ptr<Module>>) {
        function(module.shared("Module::apply"));
      } else {
        function(std::string(path), module.shared("Module::apply"));
      }
    });
  }

  /// Takes ownership of `copy`, has `reset` register new tensors and children in it, and copies
  /// this module's values into them.
  std::shared_ptr<Module> finish_clone(Module* copy, const std::optional<Device>& device,
                                       void (*reset)(Module&)) const;
  /// Moves `other`, a clone of a module of this class, into this module.
  virtual void become(Module& other);
  /// Like `become`, but a container keeps its child objects, so that handles to them stay valid.
  void take_over(Module& other);

  std::shared_ptr<Module> shared(const char* op) const;
  void walk(std::string_view path,
            const std::function<void(std::string_view, Module&)>& visit) const;
  void add_child(std::string_view name, std::shared_ptr<Module> child);
  void replace_child(std::string_view name, std::shared_ptr<Module> child);
  void visit_parameters(bool recurse, const Visitor<Tensor>& visit) const;
  void visit_buffers(bool recurse, const Visitor<Tensor>& visit) const;
  void visit_children(const Visitor<std::shared_ptr<Module>>& visit) const;
  void visit_modules(std::string_view prefix, bool include_self,
                     const Visitor<std::shared_ptr<Module>>& visit) const;
  void read_name(const std::function<void(std::string_view)>& receive) const;

  friend struct detail::ModuleState;
  std::unique_ptr<detail::ModuleState> state_;
};

std::ostream& operator<<(std::ostream& out, const Module& module);

}  // namespace nn
}  // namespace accrue
