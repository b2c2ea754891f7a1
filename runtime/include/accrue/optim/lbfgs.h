// L-BFGS.
#pragma once

#include <accrue/optim/optimizer.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>

namespace accrue::optim {

struct LBFGSOptions : OptimizerCloneableOptions<LBFGSOptions> {
  LBFGSOptions(double rate = 1) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  /// The most iterations in one step.
  ACCRUE_SETTING(std::int64_t, max_iter, 20);
  /// A step ends after the iteration in which the closure has been called this many times. The
  /// default is `max_iter * 5 / 4`.
  ACCRUE_SETTING(std::optional<std::int64_t>, max_eval);
  ACCRUE_SETTING(double, tolerance_grad, 1e-7);
  ACCRUE_SETTING(double, tolerance_change, 1e-9);
  ACCRUE_SETTING(std::int64_t, history_size, 100);
  /// "strong_wolfe", or `std::nullopt` (the default) for no line search.
  LBFGSOptions& line_search_fn(std::optional<std::string_view> name);
  std::optional<std::string_view> line_search_fn() const noexcept {
    return strong_wolfe_ ? std::optional<std::string_view>("strong_wolfe") : std::nullopt;
  }
  /// @private
  ACCRUE_SETTING(bool, strong_wolfe, false);

  friend bool operator==(const LBFGSOptions& a, const LBFGSOptions& b) {
    return detail::same_fields(a, b);
  }
};

/// The whole optimizer has one such state, stored under its first parameter. Each vector in it
/// covers all the parameters, flattened and concatenated.
struct LBFGSParamState : OptimizerCloneableParamState<LBFGSParamState> {
  ACCRUE_SETTING(std::int64_t, func_evals, 0);
  ACCRUE_SETTING(std::int64_t, n_iter, 0);
  /// The last iteration moved the parameters by `t * d`.
  ACCRUE_SETTING(double, t, 0);
  ACCRUE_SETTING(Tensor, d);
  /// The loss and the gradient from before that move.
  ACCRUE_SETTING(double, prev_loss, 0);
  ACCRUE_SETTING(Tensor, prev_flat_grad);
  /// The scale of the first guess at the inverse Hessian.
  ACCRUE_SETTING(Tensor, H_diag);
  /// The history, oldest first: the changes in the gradient, the parameter steps that caused them,
  /// and the reciprocal of each pair's dot product.
  ACCRUE_SETTING(std::deque<Tensor>, old_dirs);
  ACCRUE_SETTING(std::deque<Tensor>, old_stps);
  ACCRUE_SETTING(std::deque<Tensor>, ro);

  friend bool operator==(const LBFGSParamState& a, const LBFGSParamState& b) {
    return detail::same_fields(a, b);
  }
};

/// Limited-memory BFGS. It takes one parameter group on one device, and stores `2 * history_size`
/// vectors as large as all the parameters together.
class LBFGS : public Optimizer {
 public:
  explicit LBFGS(const std::vector<OptimizerParamGroup>& groups, const LBFGSOptions& defaults = {});
  explicit LBFGS(std::vector<Tensor> params, const LBFGSOptions& defaults = {})
      : LBFGS({OptimizerParamGroup(std::move(params))}, defaults) {}

  /// Runs up to `max_iter` iterations, calling `closure` at each new point, and returns the loss of
  /// the first call. The closure must clear the gradients, run backward, and return the loss. The
  /// host waits for the device.
  Tensor step(LossClosure closure) override;
};

}  // namespace accrue::optim
