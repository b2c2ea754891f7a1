// Defining your own differentiable operations.
#pragma once

#include <accrue/detail/saved_data.h>
#include <accrue/grad_mode.h>
#include <accrue/graph.h>

#include <cstddef>
#include <optional>
#include <type_traits>
#include <typeinfo>
#include <utility>

namespace accrue {

namespace detail {
class CustomNode;
}

namespace autograd {

/// Carries state from a Function's `forward` to its `backward`.
class AutogradContext {
 public:
  AutogradContext(const AutogradContext&) = delete;
  AutogradContext& operator=(const AutogradContext&) = delete;

  /// Keeps tensors for `backward`. `get_saved_variables` throws Error if one has since been changed
  /// in place.
  void save_for_backward(variable_list tensors);
  variable_list get_saved_variables() const;
  /// Declares the inputs that `forward` changed in place. `forward` must also return them.
  void mark_dirty(const variable_list& inputs);
  /// Declares results that have no gradient.
  void mark_non_differentiable(const variable_list& outputs);
  /// Sets what `backward` gets for a result that received no gradient: zeros if `on`, which is the
  /// default, and otherwise an undefined tensor.
  void set_materialize_grads(bool on);
  /// Whether an input's gradient is needed. `index` counts only the tensor arguments of `forward`.
  bool needs_input_grad(std::size_t index) const;

  /// Anything else that `backward` needs, by name: `saved_data["n"] = 3`, then
  /// `saved_data["n"].toInt()`.
  detail::SavedData saved_data;

 private:
  friend class detail::CustomNode;
  explicit AutogradContext(detail::CustomNode& node) : node_(node) {}

  detail::CustomNode& node_;
};

}  // namespace autograd

namespace detail {

/// One call of a Function's `forward`.
class CustomCall {
 public:
  using Backward = autograd::variable_list (*)(autograd::AutogradContext*, autograd::variable_list);

  CustomCall(const std::type_info& type, Backward backward);

  template <class T>
  void add_argument(const T& argument) {
    if constexpr (std::is_same_v<T, Tensor>) {
      add_tensor(argument);
    } else if constexpr (std::is_same_v<T, std::optional<Tensor>>) {
      argument && argument->defined() ? add_tensor(*argument) : add_other();
    } else if constexpr (std::is_same_v<T, TensorList>) {
      for (const Tensor& element : argument) add_tensor(element);
    } else if constexpr (std::is_same_v<T, autograd::variable_list>) {
      add_vector(argument);
    } else {
      add_other();
    }
  }
  autograd::AutogradContext* context();
  /// Gives the results their history.
  autograd::variable_list finish(const autograd::variable_list& results);

 private:
  void add_tensor(const Tensor& input);
  void add_vector(TensorList elements);
  void add_other();

  autograd::NodePtr node_;
  autograd::variable_list inputs_;
};

}  // namespace detail

namespace autograd {

/// The base class of your own operation `T`. Define these two static functions, and call the
/// operation as `T::apply(arguments...)`:
///
///     static Tensor forward(AutogradContext* ctx, Arguments...);  // or a variable_list
///     static variable_list backward(AutogradContext* ctx, variable_list grads);
///
/// `forward` runs with grad mode off. `backward` gets one gradient for each result. It returns one
/// for each argument of `forward`: an undefined tensor for an argument that is not a tensor, and
/// one for each element of a TensorList. As in libtorch, a `std::vector<Tensor>` counts as one
/// argument, and its elements get no gradient.
template <class T>
struct Function {
  template <class... Args>
  static auto apply(Args&&... args) {
    // NOLINTNEXTLINE(*-value-param): T::backward may take the list by value.
    detail::CustomCall call(typeid(T), [](AutogradContext* ctx, variable_list grads) {
      return variable_list(T::backward(ctx, std::move(grads)));
    });
    (call.add_argument(args), ...);
    auto results = [&] {
      NoGradGuard no_grad;
      return T::forward(call.context(), std::forward<Args>(args)...);
    }();
    if constexpr (std::is_same_v<decltype(results), Tensor>) {
      return Tensor(std::move(call.finish({results})[0]));
    } else {
      return call.finish(results);
    }
  }
};

}  // namespace autograd
}  // namespace accrue
