// Optimizers, under libtorch's names and with its maths.
#pragma once

#include <accrue/detail/setting.h>
#include <accrue/tensor.h>

#include <functional>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

namespace accrue {

namespace detail {
class Stepper;
}

namespace optim {

/// The base of each optimizer's options. To reach the rest, `static_cast` to a reference to them.
class OptimizerOptions {
 public:
  virtual ~OptimizerOptions() = default;

  virtual std::unique_ptr<OptimizerOptions> clone() const = 0;
  virtual double get_lr() const = 0;
  virtual void set_lr(double rate) = 0;
};

/// Implements OptimizerOptions for a class that has an `lr` setting.
template <class Derived>
class OptimizerCloneableOptions : public OptimizerOptions {
 public:
  std::unique_ptr<OptimizerOptions> clone() const override {
    return std::make_unique<Derived>(static_cast<const Derived&>(*this));
  }
  double get_lr() const override { return static_cast<const Derived&>(*this).lr(); }
  void set_lr(double rate) override { static_cast<Derived&>(*this).lr(rate); }
};

/// Parameters that share options. A group without any gets a copy of its optimizer's defaults.
class OptimizerParamGroup {
 public:
  OptimizerParamGroup(std::vector<Tensor> parameters) : params_(std::move(parameters)) {}
  OptimizerParamGroup(std::vector<Tensor> parameters, std::unique_ptr<OptimizerOptions> settings)
      : params_(std::move(parameters)), options_(std::move(settings)) {}
  OptimizerParamGroup(const OptimizerParamGroup& other)
      : params_(other.params_), options_(other.options_ ? other.options_->clone() : nullptr) {}
  OptimizerParamGroup(OptimizerParamGroup&&) noexcept = default;
  OptimizerParamGroup& operator=(OptimizerParamGroup other) noexcept {
    params_.swap(other.params_);
    options_.swap(other.options_);
    return *this;
  }

  std::vector<Tensor>& params() noexcept { return params_; }
  const std::vector<Tensor>& params() const noexcept { return params_; }
  bool has_options() const noexcept { return options_ != nullptr; }
  OptimizerOptions& options() { return checked_options(); }
  const OptimizerOptions& options() const { return checked_options(); }
  void set_options(std::unique_ptr<OptimizerOptions> settings) { options_ = std::move(settings); }

 private:
  OptimizerOptions& checked_options() const;

  std::vector<Tensor> params_;
  std::unique_ptr<OptimizerOptions> options_;
};

/// Updates leaves from their gradients. A parameter that a group lists twice is updated once, and
/// one in two groups is an error.
class Optimizer {
 public:
  using LossClosure = std::function<Tensor()>;

  Optimizer(const std::vector<OptimizerParamGroup>& groups,
            std::unique_ptr<OptimizerOptions> defaults);
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  virtual ~Optimizer();

  /// Calls `closure`, if there is one, with grad mode on; updates every parameter that has a
  /// gradient; and returns the closure's result. Bad options or gradients are an error before
  /// anything is changed. The host does not block.
  virtual Tensor step(LossClosure closure = nullptr) = 0;
  /// Makes the gradients undefined, or else writes zeros to them.
  void zero_grad(bool set_to_none = true);

  void add_param_group(const OptimizerParamGroup& group);
  /// Changes to a group take effect at the next step.
  std::vector<OptimizerParamGroup>& param_groups() noexcept { return param_groups_; }
  const std::vector<OptimizerParamGroup>& param_groups() const noexcept { return param_groups_; }
  OptimizerOptions& defaults() noexcept { return *defaults_; }
  const OptimizerOptions& defaults() const noexcept { return *defaults_; }

 protected:
  std::vector<OptimizerParamGroup> param_groups_;
  std::unique_ptr<OptimizerOptions> defaults_;

 private:
  friend class detail::Stepper;
  std::unique_ptr<detail::Stepper> stepper_;
};

struct SGDOptions : OptimizerCloneableOptions<SGDOptions> {
  SGDOptions(double rate) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  ACCRUE_SETTING(double, momentum, 0);
  ACCRUE_SETTING(double, dampening, 0);
  ACCRUE_SETTING(double, weight_decay, 0);
  ACCRUE_SETTING(bool, nesterov, false);
};

/// Gradient descent. Without momentum and weight decay, a sparse gradient touches only its rows.
class SGD : public Optimizer {
 public:
  explicit SGD(const std::vector<OptimizerParamGroup>& groups, const SGDOptions& defaults);
  explicit SGD(std::vector<Tensor> parameters, const SGDOptions& defaults)
      : SGD({OptimizerParamGroup(std::move(parameters))}, defaults) {}

  Tensor step(LossClosure closure = nullptr) override;
};

struct AdamOptions : OptimizerCloneableOptions<AdamOptions> {
  using betas_t = std::tuple<double, double>;

  AdamOptions(double rate = 1e-3) : lr_(rate) {}

  ACCRUE_SETTING(double, lr);
  ACCRUE_SETTING(betas_t, betas, 0.9, 0.999);
  ACCRUE_SETTING(double, eps, 1e-8);
  ACCRUE_SETTING(double, weight_decay, 0);
  ACCRUE_SETTING(bool, amsgrad, false);
};

/// Adam, with weight decay added to the gradient. Sparse gradients are an error.
class Adam : public Optimizer {
 public:
  explicit Adam(const std::vector<OptimizerParamGroup>& groups, const AdamOptions& defaults = {});
  explicit Adam(std::vector<Tensor> parameters, const AdamOptions& defaults = {})
      : Adam({OptimizerParamGroup(std::move(parameters))}, defaults) {}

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
};

/// Adam, with weight decay applied to the parameter. Sparse gradients are an error.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const std::vector<OptimizerParamGroup>& groups, const AdamWOptions& defaults = {});
  explicit AdamW(std::vector<Tensor> parameters, const AdamWOptions& defaults = {})
      : AdamW({OptimizerParamGroup(std::move(parameters))}, defaults) {}

  Tensor step(LossClosure closure = nullptr) override;
};

}  // namespace optim
}  // namespace accrue
