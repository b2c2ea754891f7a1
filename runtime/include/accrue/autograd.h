// Backward passes, their settings, activation checkpointing and gradient checks.
#pragma once

#include <accrue/function.h>
#include <accrue/grad_mode.h>
#include <accrue/graph.h>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace accrue::autograd {

/// Adds the gradient of `tensors` to the `grad()` of every leaf that they depend on. If `inputs` is
/// not empty, only those tensors get gradients, and they need not be leaves.
///
/// `grad_tensors` holds the gradient of each of `tensors`; it defaults to 1 for a tensor of one
/// element. `create_graph` records the backward pass itself, for higher derivatives. Saved tensors
/// are freed as the pass goes unless `retain_graph` is set, which defaults to `create_graph`.
///
/// Unlike PyTorch's, the pass runs on the calling thread. If it throws, the leaves' `grad()` are
/// unspecified: call `zero_grad` before you go on. Everything else stays usable.
void backward(const variable_list& tensors, const variable_list& grad_tensors = {},
              std::optional<bool> retain_graph = {}, bool create_graph = false,
              const variable_list& inputs = {});

/// Returns the gradient of `outputs` with respect to each of `inputs`, and changes no leaf's
/// `grad()`. If an input gets no gradient, it throws Error, or with `allow_unused` returns an
/// undefined tensor for that input.
///
/// An input's tensor hooks are applied to its result. The exception, as in PyTorch, is an input
/// whose `grad_fn` must also run to reach another input: its result is the gradient before the
/// hooks.
variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs = {}, std::optional<bool> retain_graph = {},
                   bool create_graph = false, bool allow_unused = false);

/// Call this from a hook or a node to run `callback` at the end of the current backward pass,
/// unless that pass throws. Throws Error if no pass is running on this thread.
void queue_callback(std::function<void()> callback);

/// Sets whether operations such as `linear`, `matmul`, convolutions and `embedding` may add a
/// leaf's gradient straight into its `grad()`, without computing it in a tensor of its own. They do
/// so only when no hook, anomaly check or `create_graph` needs that tensor, so results differ only
/// by rounding. It is on by default, and applies to all threads.
void set_accumulate_at_source(bool on);
bool accumulate_at_source();

/// Sets whether to warn, once, when a leaf's gradient was computed on a different stream from the
/// one that its AccumulateGrad node runs on. The gradient is still right, but one stream has to
/// wait for the other. It is on by default.
void set_warn_on_accumulate_grad_stream_mismatch(bool on);

/// Which PyTorch releases InputBuffer::add and the engine imitate when they make streams wait.
enum class StreamDesign {
  /// PyTorch 2.7 and earlier. `add` makes the consumer wait immediately, and assumes that a
  /// gradient from another device was computed on a default stream. That can race, as it does in
  /// those releases, so use this only to check a program on "sim" devices.
  Torch27,
  Torch28,  ///< PyTorch 2.8 and later. This is the default.
};

/// Applies to all threads. Do not call it while a backward pass is running.
void set_stream_design(StreamDesign design);
StreamDesign stream_design();

/// While a guard with `check_nan` exists on any thread, a backward pass throws Error as soon as a
/// node returns a NaN. The message names the node.
class DetectAnomalyGuard {
 public:
  explicit DetectAnomalyGuard(bool check_nan = true);
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;
  ~DetectAnomalyGuard();

 private:
  bool check_nan_;
};

/// Activation checkpointing. Returns `function(inputs)`, but keeps none of the tensors that it
/// saves for backward. The first backward pass that needs one calls `function` again, with the same
/// random numbers.
///
/// The function must compute the same thing both times. It may use parameters that are not among
/// `inputs`. It is copied, so whatever it captures by reference must stay alive and unchanged until
/// backward has run.
variable_list checkpoint(std::function<variable_list(const variable_list&)> function,
                         const variable_list& inputs);

/// `checkpoint` for a function that takes tensors as separate arguments, and returns a tensor or a
/// `variable_list`.
template <class F, class... Tensors,
          std::enable_if_t<(std::is_same_v<Tensors, Tensor> && ...), int> = 0>
auto checkpoint(F function, const Tensors&... inputs) {
  constexpr bool kSingle = std::is_convertible_v<decltype(function(inputs...)), Tensor>;
  auto on_list = [function](const variable_list& list) mutable {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return variable_list{function(list[I]...)};
    }
    (std::index_sequence_for<Tensors...>());
  };
  variable_list results = checkpoint(on_list, variable_list{inputs...});
  if constexpr (kSingle) {
    return std::move(results[0]);
  } else {
    return results;
  }
}

/// A derivative passes if |analytic - numerical| <= atol + rtol * |numerical|.
struct GradcheckOptions {
  double eps = 1e-6;  ///< The step of the central differences.
  double atol = 1e-5;
  double rtol = 1e-3;
};

/// Compares every first derivative of `function` at `inputs` with finite differences. Inputs that
/// require grad must be float64, and are left as they were. Returns true, or throws an Error that
/// names the input, the elements and both values.
bool gradcheck(const std::function<Tensor(const variable_list&)>& function,
               const variable_list& inputs, GradcheckOptions options = {});
/// Like `gradcheck`, for second derivatives.
bool gradgradcheck(const std::function<Tensor(const variable_list&)>& function,
                   const variable_list& inputs, GradcheckOptions options = {});

}  // namespace accrue::autograd
