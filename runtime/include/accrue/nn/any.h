// A module of any type, whose `forward` can still be called.
#pragma once

#include <accrue/detail/intern.h>
#include <accrue/nn/module.h>

#include <any>
#include <cstddef>
#include <memory>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {

// A module may be handed over in a holder, in a shared pointer or by value.
template <class T>
std::shared_ptr<T> share_module(const nn::ModuleHolder<T>& module) {
  return module.ptr();
}
template <class T>
std::shared_ptr<T> share_module(std::shared_ptr<T> module) {
  return module;
}
template <class T, std::enable_if_t<std::is_base_of_v<nn::Module, std::decay_t<T>>, int> = 0>
std::shared_ptr<std::decay_t<T>> share_module(T&& module) {
  return std::make_shared<std::decay_t<T>>(std::forward<T>(module));
}

template <class T>
using IfModule = decltype(share_module(std::declval<T>()));

[[noreturn]] void fail_value_type(const char* what, const std::type_info& found,
                                  const std::type_info& wanted);
[[noreturn]] void fail_argument_count(const nn::Module& module, std::size_t given);

}  // namespace detail

namespace nn {

/// An argument or a result of an AnyModule.
class AnyValue {
 public:
  template <class T, std::enable_if_t<!std::is_same_v<std::decay_t<T>, AnyValue>, int> = 0>
  explicit AnyValue(T&& value) : value_(std::forward<T>(value)) {}

  /// A pointer to the value, or null if it is not a `T`.
  template <class T>
  T* try_get() {
    return std::any_cast<T>(&value_);
  }
  /// Returns the value. Throws Error if it is not a `T`.
  template <class T>
  T get() {
    if (!try_get<T>()) detail::fail_value_type("the value", type_info(), typeid(T));
    return *try_get<T>();
  }
  const std::type_info& type_info() const noexcept { return value_.type(); }

 private:
  std::any value_;
};

}  // namespace nn

namespace detail {

template <class T>
concept MapsTensors = requires(T& module) {
  requires std::is_convertible_v<decltype(module.forward(Tensor())), Tensor>;
};

/// The parameter types of `forward`. One that is overloaded or a template is called with one
/// tensor.
template <class Result, class Class, class... Parameters>
std::tuple<Parameters...>* parameters_of(Result (Class::*)(Parameters...));
template <class Result, class Class, class... Parameters>
std::tuple<Parameters...>* parameters_of(Result (Class::*)(Parameters...) const);
template <class T>
auto forward_parameters(int) -> decltype(parameters_of(&T::forward));
template <MapsTensors T>
std::tuple<Tensor>* forward_parameters(...);

template <class Parameter>
decltype(auto) take_argument(nn::AnyValue& value) {
  using T = std::decay_t<Parameter>;
  // An optional parameter also takes what it would hold.
  if constexpr (requires { requires std::is_same_v<T, std::optional<typename T::value_type>>; }) {
    using Held = typename T::value_type;
    if (Held* held = value.try_get<Held>()) value = nn::AnyValue(T(std::move(*held)));
  }
  if (!value.try_get<T>()) fail_value_type("an argument of forward", value.type_info(), typeid(T));
  return std::forward<Parameter>(*value.try_get<T>());
}

/// Passes as many of the parameters as there are arguments. The rest must have defaults.
template <class T, class Parameters, std::size_t... kGiven>
nn::AnyValue call_forward(nn::Module& erased, std::vector<nn::AnyValue>& arguments) {
  constexpr std::size_t kCount = sizeof...(kGiven);
  if constexpr (kCount < std::tuple_size_v<Parameters>) {
    if (arguments.size() > kCount) {
      return call_forward<T, Parameters, kGiven..., kCount>(erased, arguments);
    }
  }
  if constexpr (requires(T & module) {
                  module.forward(std::declval<std::tuple_element_t<kGiven, Parameters>>()...);
                }) {
    if (arguments.size() == kCount) {
      return nn::AnyValue(static_cast<T&>(erased).forward(
          take_argument<std::tuple_element_t<kGiven, Parameters>>(arguments[kGiven])...));
    }
  }
  fail_argument_count(erased, arguments.size());
}

template <class Result, class... Arguments>
concept TensorToTensor = std::is_same_v<Result, Tensor> && sizeof...(Arguments) == 1 &&
                         (std::is_convertible_v<Arguments, Tensor> && ...);

template <class... Arguments>
std::vector<nn::AnyValue> any_values(Arguments&&... arguments) {
  std::vector<nn::AnyValue> values;
  (values.emplace_back(std::forward<Arguments>(arguments)), ...);
  return values;
}

}  // namespace detail

namespace nn {

/// Holds a module of any type whose `forward` returns a value. The arguments of a call must have
/// exactly the types of that `forward`'s parameters, or it throws Error. Those with defaults may be
/// left out.
class AnyModule {
 public:
  AnyModule() = default;
  template <class M, class = detail::IfModule<M>>
  // NOLINTNEXTLINE(*-forwarding-reference-overload): an AnyModule is no module.
  explicit AnyModule(M&& module) {
    using T = typename detail::IfModule<M>::element_type;
    static_assert(
        requires { detail::forward_parameters<T>(0); },
        "This module needs one `forward` that is not a template, or one from tensor to tensor.");
    module_ = detail::share_module(std::forward<M>(module));
    call_ =
        detail::call_forward<T, std::remove_pointer_t<decltype(detail::forward_parameters<T>(0))>>;
    if constexpr (detail::MapsTensors<T>) {
      map_ = [](Module& erased, Tensor&& input) -> Tensor {
        return static_cast<T&>(erased).forward(std::move(input));
      };
    }
  }
  template <class T>
  AnyModule& operator=(std::shared_ptr<T> module) {
    return *this = AnyModule(std::move(module));
  }

  Tensor forward(Tensor input) const {
    return map_ ? map_(*ptr(), std::move(input)) : any_forward(std::move(input)).get<Tensor>();
  }
  template <class Result = Tensor, class... Arguments>
  Result forward(Arguments&&... arguments) const {
    if constexpr (detail::TensorToTensor<Result, Arguments...>) {
      if (map_) return map_(*ptr(), Tensor(std::forward<Arguments>(arguments)...));
    }
    return any_forward(std::forward<Arguments>(arguments)...).template get<Result>();
  }
  template <class... Arguments>
  AnyValue any_forward(Arguments&&... arguments) const {
    return call(detail::any_values(std::forward<Arguments>(arguments)...));
  }

  bool is_empty() const noexcept { return !module_; }
  const std::shared_ptr<Module>& ptr() const noexcept { return module_; }
  /// The module as a `T`. Throws Error if it is not one.
  template <class T>
  std::shared_ptr<T> ptr() const {
    std::shared_ptr<T> typed = std::dynamic_pointer_cast<T>(module_);
    if (!typed) detail::fail_value_type("the module", type_info(), typeid(T));
    return typed;
  }
  /// Like `ptr<T>`, but returns a reference, or a holder if `T` is a holder such as `Linear`.
  template <class T>
  decltype(auto) get() const {
    if constexpr (detail::Holder<T>) {
      return T(ptr<typename T::ContainedType>());
    } else {
      return *ptr<T>();
    }
  }
  const std::type_info& type_info() const;
  AnyModule clone(const std::optional<Device>& device = {}) const;

 private:
  friend class SequentialImpl;

  AnyValue call(std::vector<AnyValue> arguments) const;

  std::shared_ptr<Module> module_;
  AnyValue (*call_)(Module&, std::vector<AnyValue>&) = nullptr;
  Tensor (*map_)(Module&, Tensor&&) = nullptr;  // A shorter way, from tensor to tensor.
};

/// An element of `Sequential({{"name", module}, ...})`. The name is copied.
struct NamedAnyModule {
  template <class M>
  NamedAnyModule(std::string_view key, M&& value)
      : name(detail::intern(key)), module(std::forward<M>(value)) {}

  std::string_view name;
  AnyModule module;
};

}  // namespace nn
}  // namespace accrue
