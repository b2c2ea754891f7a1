// The base of every optimizer, with its options, parameter groups and state.
#pragma once

#include <accrue/detail/setting.h>
#include <accrue/tensor.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <unordered_map>
#include <utility>
#include <vector>

namespace accrue {

namespace serialize {
class InputArchive;
class OutputArchive;
}  // namespace serialize

namespace detail {
class Stepper;
}

namespace optim {

/// The base class of each optimizer's options. To reach an option other than the learning rate,
/// `static_cast` to a reference to the derived class. In your own derived class, a virtual function
/// that you did not override throws Error.
class OptimizerOptions {
 public:
  virtual ~OptimizerOptions() = default;

  virtual std::unique_ptr<OptimizerOptions> clone() const;
  virtual double get_lr() const;
  virtual void set_lr(double rate);
  virtual void serialize(serialize::OutputArchive& archive) const;
  virtual void serialize(serialize::InputArchive& archive);
};

/// Implements `clone`, and also `get_lr` and `set_lr` if the class has an `lr` setting.
template <class Derived>
class OptimizerCloneableOptions : public OptimizerOptions {
 public:
  std::unique_ptr<OptimizerOptions> clone() const override {
    // A unique_ptr of each derived class would be slow to compile.
    return std::unique_ptr<OptimizerOptions>(new Derived(static_cast<const Derived&>(*this)));
  }
  double get_lr() const override {
    if constexpr (requires(const Derived& self) { static_cast<double>(self.lr()); }) {
      return static_cast<const Derived&>(*this).lr();
    } else {
      return OptimizerOptions::get_lr();
    }
  }
  void set_lr(double rate) override {
    if constexpr (requires(Derived & self) { self.lr(rate); }) {
      static_cast<Derived&>(*this).lr(rate);
    } else {
      OptimizerOptions::set_lr(rate);
    }
  }
};

/// The base class of an optimizer's state for one parameter. A copy shares the original's tensors.
/// In your own derived class, a virtual function that you did not override throws Error.
class OptimizerParamState {
 public:
  virtual ~OptimizerParamState() = default;

  virtual std::unique_ptr<OptimizerParamState> clone() const;
  virtual void serialize(serialize::OutputArchive& archive) const;
  virtual void serialize(serialize::InputArchive& archive);
};

/// Implements `clone`.
template <class Derived>
class OptimizerCloneableParamState : public OptimizerParamState {
 public:
  std::unique_ptr<OptimizerParamState> clone() const override {
    return std::unique_ptr<OptimizerParamState>(new Derived(static_cast<const Derived&>(*this)));
  }
};

/// Parameters that share options. A group that has no options gets a copy of its optimizer's
/// defaults. Unlike in libtorch, a group that has options inherits none of the defaults.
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

/// The base class of optimizers. For your own, derive from it and implement `step`.
///
/// The built-in optimizers update a parameter once even if its group lists it twice, and a
/// parameter in two groups is an error. For a half-precision parameter they keep float32 state and
/// a float32 master copy, so that small updates are not lost.
class Optimizer {
 public:
  using LossClosure = std::function<Tensor()>;
  /// @private
  using StateMap = std::unordered_map<void*, std::unique_ptr<OptimizerParamState>>;

  Optimizer(const std::vector<OptimizerParamGroup>& groups,
            std::unique_ptr<OptimizerOptions> defaults);
  /// This is a template only so that `{}` as the first argument selects the constructor above.
  template <class = void>
  Optimizer(std::vector<Tensor> params, std::unique_ptr<OptimizerOptions> defaults)
      : Optimizer({OptimizerParamGroup(std::move(params))}, std::move(defaults)) {}
  Optimizer(Optimizer&&) noexcept;
  Optimizer& operator=(Optimizer&&) noexcept;
  virtual ~Optimizer();

  /// Calls `closure`, if given, with grad mode on. Then updates every parameter that has a
  /// gradient, and returns the closure's result. Invalid options, gradients or state throw Error
  /// before anything is changed. The host does not wait for the device, unless an optimizer's
  /// description says so.
  virtual Tensor step(LossClosure closure = nullptr) = 0;
  /// Makes the gradients undefined, or fills them with zeros if `set_to_none` is false.
  void zero_grad(bool set_to_none = true);

  void add_param_group(const OptimizerParamGroup& group);
  /// Changes to a group take effect at the next step.
  std::vector<OptimizerParamGroup>& param_groups() noexcept { return param_groups_; }
  const std::vector<OptimizerParamGroup>& param_groups() const noexcept { return param_groups_; }
  OptimizerOptions& defaults() noexcept { return *defaults_; }
  const OptimizerOptions& defaults() const noexcept { return *defaults_; }

  /// A `std::unordered_map` from each parameter's `unsafeGetTensorImpl()` to a
  /// `std::unique_ptr<OptimizerParamState>`. This is the live state, so your changes take effect at
  /// the next step. A parameter gets its entry when a step first needs one. Erase the entry, or set
  /// it to null, to reset that parameter's state.
  StateMap& state() noexcept { return state_; }
  const StateMap& state() const noexcept { return state_; }

  /// Saves or loads the groups' options and the state, matched to parameters by position. The
  /// parameters' values are not included. `load` checks everything before it changes anything. In
  /// your own optimizer, override both, most simply by calling `optim::serialize`.
  virtual void save(serialize::OutputArchive& archive) const;
  virtual void load(serialize::InputArchive& archive);

  // libtorch's deprecated interface from before parameter groups. As in libtorch, each call warns.

  /// Adds parameters to the first group.
  void add_parameters(const std::vector<Tensor>& added);
  /// The first group's parameters.
  std::vector<Tensor>& parameters();
  const std::vector<Tensor>& parameters() const;
  /// The number of parameters in all groups.
  std::size_t size() const;

 protected:
  std::vector<OptimizerParamGroup> param_groups_;
  StateMap state_;
  std::unique_ptr<OptimizerOptions> defaults_;

 private:
  friend class detail::Stepper;
  std::unique_ptr<detail::Stepper> stepper_;
};

}  // namespace optim

namespace detail {
/// For two objects of one built-in class. Tensors are compared by value.
bool same_fields(const optim::OptimizerOptions& a, const optim::OptimizerOptions& b);
bool same_fields(const optim::OptimizerParamState& a, const optim::OptimizerParamState& b);

using MakeState = std::unique_ptr<optim::OptimizerParamState> (*)();
template <class State>
std::unique_ptr<optim::OptimizerParamState> make_state() {
  return std::make_unique<State>();
}
void write_optimizer(serialize::OutputArchive& archive, const optim::Optimizer& optimizer);
void read_optimizer(serialize::InputArchive& archive, optim::Optimizer& optimizer, MakeState make);
}  // namespace detail

namespace optim {

/// Saves or loads your own optimizer, by calling the `serialize` methods of its state and options.
template <class State, class Options>
void serialize(accrue::serialize::OutputArchive& archive, const Optimizer& optimizer) {
  detail::write_optimizer(archive, optimizer);
}
template <class State, class Options>
void serialize(accrue::serialize::InputArchive& archive, Optimizer& optimizer) {
  detail::read_optimizer(archive, optimizer, detail::make_state<State>);
}

}  // namespace optim
}  // namespace accrue
