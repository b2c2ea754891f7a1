// Modules that hold lists of other modules.
#pragma once

#include <accrue/detail/intern.h>
#include <accrue/nn/module.h>

#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {

// A module may be handed over in a holder, in a shared pointer or by value.
// NOLINTBEGIN(*-value-param): the functions below take all three with one parameter.
template <class T>
std::shared_ptr<T> share_module(const nn::ModuleHolder<T>& module) {
  return module.ptr();
}
template <class T>
std::shared_ptr<T> share_module(std::shared_ptr<T> module) {
  return module;
}
template <class T, std::enable_if_t<std::is_base_of_v<nn::Module, T>, int> = 0>
std::shared_ptr<T> share_module(T module) {
  return std::make_shared<T>(std::move(module));
}

template <class T>
using IfModule = decltype(share_module(std::declval<T>()));

/// What Sequential and ModuleList share: children that are found by position.
class IndexedModules : public nn::Module {
 public:
  std::size_t size() const noexcept { return list_.size(); }
  bool is_empty() const noexcept { return list_.empty(); }

  /// The module at `index`. It is an error if it is not a `T`.
  template <class T = nn::Module>
  std::shared_ptr<T> ptr(std::size_t index) const {
    std::shared_ptr<T> module = std::dynamic_pointer_cast<T>(checked(index));
    if (!module) fail_type(index, typeid(T));
    return module;
  }
  template <class T>
  T& at(std::size_t index) const {
    return *ptr<T>(index);
  }
  std::shared_ptr<nn::Module> operator[](std::size_t index) const { return checked(index); }

 protected:
  using nn::Module::Module;

  /// Registers the module under its position, or under `name`.
  void append(std::shared_ptr<nn::Module> module);
  void append(std::string_view name, std::shared_ptr<nn::Module> module);
  const std::vector<std::shared_ptr<nn::Module>>& list() const noexcept { return list_; }

 private:
  const std::shared_ptr<nn::Module>& checked(std::size_t index) const;
  [[noreturn]] void fail_type(std::size_t index, const std::type_info& wanted) const;

  std::vector<std::shared_ptr<nn::Module>> list_;
};

}  // namespace detail

namespace nn {

/// Any module whose `forward` takes a tensor and returns one.
class AnyModule {
 public:
  template <class M, class = detail::IfModule<M>>
  explicit AnyModule(M module) {
    auto typed = detail::share_module(std::move(module));
    using T = typename decltype(typed)::element_type;
    static_assert(std::is_convertible_v<decltype(typed->forward(Tensor())), Tensor>,
                  "In a Sequential, `forward` must take one tensor and return one.");
    module_ = std::move(typed);
    forward_ = [](Module& erased, Tensor&& input) -> Tensor {
      return static_cast<T&>(erased).forward(std::move(input));
    };
  }

  Tensor forward(Tensor input) const { return forward_(*module_, std::move(input)); }
  const std::shared_ptr<Module>& ptr() const noexcept { return module_; }

 private:
  std::shared_ptr<Module> module_;
  Tensor (*forward_)(Module&, Tensor&&);
};

/// An element of `Sequential({{"name", module}, ...})`. The name is copied.
struct NamedAnyModule {
  template <class M>
  NamedAnyModule(std::string_view key, M value)
      : name(detail::intern(key)), module(std::move(value)) {}

  std::string_view name;
  AnyModule module;
};

/// Passes a tensor through its modules in turn.
class SequentialImpl : public detail::IndexedModules {
 public:
  SequentialImpl() : IndexedModules("Sequential") {}
  template <class... Ms, class = std::void_t<detail::IfModule<Ms>...>>
  explicit SequentialImpl(Ms... members) : SequentialImpl() {
    (push_back(std::move(members)), ...);
  }
  explicit SequentialImpl(std::initializer_list<NamedAnyModule> members);

  Tensor forward(Tensor input) const;

  template <class M>
  void push_back(M module) {
    push_back(AnyModule(std::move(module)));
  }
  template <class M>
  void push_back(std::string_view name, M module) {
    push_back(name, AnyModule(std::move(module)));
  }
  void push_back(AnyModule module);
  void push_back(std::string_view name, AnyModule module);

  auto begin() const noexcept { return steps_.begin(); }
  auto end() const noexcept { return steps_.end(); }

 private:
  std::vector<AnyModule> steps_;
};

class Sequential : public ModuleHolder<SequentialImpl> {
 public:
  using ModuleHolder::ModuleHolder;
  using Impl = SequentialImpl;

  Sequential() = default;
  Sequential(std::initializer_list<NamedAnyModule> members)
      : ModuleHolder(std::make_shared<SequentialImpl>(members)) {}
};

/// Registers modules of any kind, and has no `forward` of its own.
class ModuleListImpl : public detail::IndexedModules {
 public:
  ModuleListImpl() : IndexedModules("ModuleList") {}
  template <class... Ms, class = std::void_t<detail::IfModule<Ms>...>>
  explicit ModuleListImpl(Ms... members) : ModuleListImpl() {
    (push_back(std::move(members)), ...);
  }

  template <class M>
  void push_back(M module) {
    append(detail::share_module(std::move(module)));
  }

  auto begin() const noexcept { return list().begin(); }
  auto end() const noexcept { return list().end(); }
};
ACCRUE_MODULE(ModuleList);

/// Makes a function a module, as in `Functional(relu)`.
class FunctionalImpl : public Module {
 public:
  explicit FunctionalImpl(std::function<Tensor(Tensor)> function);

  Tensor forward(Tensor input) const { return function_(std::move(input)); }

 private:
  std::function<Tensor(Tensor)> function_;
};
ACCRUE_MODULE(Functional);

}  // namespace nn
}  // namespace accrue
// NOLINTEND(*-value-param)
