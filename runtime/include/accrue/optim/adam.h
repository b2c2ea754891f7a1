// Adam and AdamW.
#pragma once

#include <accrue/optim/optimizer.h>

#include <cstdint>
#include <tuple>

namespace accrue::optim {

struct AdamOptions : OptimizerCloneableOptions<AdamOptions> {
  using betas_t = std::tuple<double, double>;

  AdamOptions(double rate = 1e-3) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  ACCRUE_SETTING(betas_t, betas, 0.9, 0.999);
  ACCRUE_SETTING(double, eps, 1e-8);
  ACCRUE_SETTING(double, weight_decay, 0);
  ACCRUE_SETTING(bool, amsgrad, false);

  friend bool operator==(const AdamOptions& a, const AdamOptions& b) {
    return detail::same_fields(a, b);
  }
};

struct AdamParamState : OptimizerCloneableParamState<AdamParamState> {
  ACCRUE_SETTING(std::int64_t, step, 0);
  ACCRUE_SETTING(Tensor, exp_avg);
  ACCRUE_SETTING(Tensor, exp_avg_sq);
  /// Undefined unless `amsgrad` is set.
  ACCRUE_SETTING(Tensor, max_exp_avg_sq);

  friend bool operator==(const AdamParamState& a, const AdamParamState& b) {
    return detail::same_fields(a, b);
  }
};

/// Adam, with weight decay added to the gradient. Sparse gradients are an error.
class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<OptimizerParamGroup>& groups, const AdamOptions& defaults = {});
  explicit Adam(std::vector<Tensor> params, const AdamOptions& defaults = {})
      : Adam({OptimizerParamGroup(std::move(params))}, defaults) {}

  Tensor step(LossClosure closure = nullptr) override;
};

struct AdamWOptions : OptimizerCloneableOptions<AdamWOptions> {
  using betas_t = std::tuple<double, double>;

  AdamWOptions(double rate = 1e-3) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  ACCRUE_SETTING(betas_t, betas, 0.9, 0.999);
  ACCRUE_SETTING(double, eps, 1e-8);
  ACCRUE_SETTING(double, weight_decay, 1e-2);
  ACCRUE_SETTING(bool, amsgrad, false);

  friend bool operator==(const AdamWOptions& a, const AdamWOptions& b) {
    return detail::same_fields(a, b);
  }
};

struct AdamWParamState : OptimizerCloneableParamState<AdamWParamState> {
  ACCRUE_SETTING(std::int64_t, step, 0);
  ACCRUE_SETTING(Tensor, exp_avg);
  ACCRUE_SETTING(Tensor, exp_avg_sq);
  /// Undefined unless `amsgrad` is set.
  ACCRUE_SETTING(Tensor, max_exp_avg_sq);

  friend bool operator==(const AdamWParamState& a, const AdamWParamState& b) {
    return detail::same_fields(a, b);
  }
};

/// Adam, with weight decay applied to the parameter. Sparse gradients are an error.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<OptimizerParamGroup>& groups, const AdamWOptions& defaults = {});
  explicit AdamW(std::vector<Tensor> params, const AdamWOptions& defaults = {})
      : AdamW({OptimizerParamGroup(std::move(params))}, defaults) {}

  Tensor step(LossClosure closure = nullptr) override;
};

}  // namespace accrue::optim
