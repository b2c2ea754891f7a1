// Running backward passes, and the switches that govern them.
#pragma once

#include <accrue/function.h>
#include <accrue/grad_mode.h>
#include <accrue/graph.h>

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

namespace accrue::autograd {

/// Adds the gradient of `tensors` to the `grad()` of every leaf that they depend on, or only of
/// `inputs`, which need not be leaves.
///
/// `grad_tensors` are the seeds; that of a one-element tensor may be left out. `create_graph`
/// records the pass itself, for higher derivatives. Unless `retain_graph` is set, which
/// `create_graph` implies by default, saved tensors are freed as the pass goes.
///
/// The pass runs on the calling thread. If it throws, the leaves' `grad()` are unspecified until
/// they are cleared; everything else stays usable.
void backward(const variable_list& tensors, const variable_list& grad_tensors = {},
              std::optional<bool> retain_graph = {}, bool create_graph = false,
              const variable_list& inputs = {});

/// Returns the gradient of `outputs` for each of `inputs`, and touches no leaf's `grad()`. An input
/// that gets none is an error, or with `allow_unused` an undefined result.
///
/// An input's tensor hooks shape its result, unless its node also has to run to reach another
/// input: then the result is the value before the hooks.
variable_list grad(const variable_list& outputs, const variable_list& inputs,
                   const variable_list& grad_outputs = {}, std::optional<bool> retain_graph = {},
                   bool create_graph = false, bool allow_unused = false);

/// Runs `callback` when the pass that is running on this thread ends without an error.
void queue_callback(std::function<void()> callback);

/// Whether `linear`, `matmul`, `embedding` and `index_select` may sum a leaf's gradient straight
/// into its `grad()`. On by default, for all threads. They do so only when no hook, anomaly check
/// or recorded graph could see the separate gradient, so results differ only by rounding.
void set_accumulate_at_source(bool on);
bool accumulate_at_source();

/// Whether to warn, once, that a leaf's gradient was made on another stream than the one its
/// accumulator runs on. The result is right, but costs a wait. On by default.
void set_warn_on_accumulate_grad_stream_mismatch(bool on);

/// Which of PyTorch's two ways of ordering streams InputBuffer::add and the engine follow.
enum class StreamDesign {
  /// 2.7 and earlier. The consumer waits at once, and a gradient that crosses devices is taken to
  /// be on a default stream. That can race, as it does there: use it to check a program on "sim".
  Torch27,
  Torch28,  ///< 2.8 and later, and the default.
};

/// For all threads. Change it only between passes.
void set_stream_design(StreamDesign design);
StreamDesign stream_design();

/// While one lives, on any thread, a node that returns a NaN is an error that names the node.
class DetectAnomalyGuard {
 public:
  explicit DetectAnomalyGuard(bool check_nan = true);
  DetectAnomalyGuard(const DetectAnomalyGuard&) = delete;
  DetectAnomalyGuard& operator=(const DetectAnomalyGuard&) = delete;
  ~DetectAnomalyGuard();

 private:
  bool check_nan_;
};

/// Returns `function(inputs)`, but keeps none of the tensors that it saves for backward: the first
/// pass that needs one calls `function` again, with the same random numbers. The function may use
/// parameters that are not among `inputs`, and must do the same work both times. It is copied, so
/// whatever it refers to must live, unchanged, until backward.
variable_list checkpoint(std::function<variable_list(const variable_list&)> function,
                         const variable_list& inputs);

/// The same for a function of separate tensors that returns a tensor or a list.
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

/// A derivative passes if it is within atol + rtol * |finite difference|.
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
/// The same for second derivatives.
bool gradgradcheck(const std::function<Tensor(const variable_list&)>& function,
                   const variable_list& inputs, GradcheckOptions options = {});

}  // namespace accrue::autograd
