// L-BFGS. It sees all its parameters as one vector, in float64 if any is, and otherwise in float32.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>
#include <accrue/optim/lbfgs.h>

#include <algorithm>
#include <cmath>

#include "runtime/core/text.h"
#include "runtime/optim/line_search.h"
#include "runtime/optim/stepper.h"
#include "runtime/tensor/checked_grad.h"
#include "runtime/tensor/step_settings.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

using optim::LBFGSOptions;
using optim::LBFGSParamState;

constexpr const char* kLbfgs = "LBFGS";

double inner(const Tensor& a, const Tensor& b) { return (a * b).sum().item<double>(); }
double largest(const Tensor& vector) { return vector.abs().max().item<double>(); }

std::int64_t default_evaluations(const LBFGSOptions& options) {
  constexpr std::int64_t kEndless = std::int64_t{1} << 60;
  return std::min(options.max_iter(), kEndless) * 5 / 4;
}

/// The parameters, end to end. It holds them itself, since a closure may change the optimizer.
class FlatParameters {
 public:
  FlatParameters(const char* op, std::span<ParameterSlot* const> slots) {
    for (const ParameterSlot* slot : slots) {
      const Tensor& parameter = slot->parameter;
      const Tensor& first = slots[0]->parameter;
      ACCRUE_CHECK(parameter.device() == first.device(), op, ": the parameters ", Describe{first},
                   " and ", Describe{parameter}, " are on ", first.device(), " and ",
                   parameter.device(), ", but must be on one device.");
      options_ = options_.device(parameter.device());
      if (parameter.dtype() == kFloat64) options_ = options_.dtype(kFloat64);
      size_ += parameter.numel();
      slots_.push_back(*slot);
    }
  }

  std::int64_t size() const { return size_; }
  TensorOptions options() const { return options_; }

  /// With zeros for a parameter that has none.
  Tensor gradient() const {
    Tensor flat = zeros({size_}, options_);
    for_each(flat, [](const ParameterSlot& slot, const Tensor& piece) {
      const Tensor& own = checked_grad(kLbfgs, slot.parameter);
      if (own.defined()) piece.copy_(own.to_dense());
    });
    return flat;
  }

  Tensor values() const {
    Tensor flat = empty({size_}, options_);
    for_each(flat, [](const ParameterSlot& slot, const Tensor& piece) {
      piece.copy_(slot.master->current(kLbfgs));
    });
    return flat;
  }

  void assign(const Tensor& flat) const {
    for (const ParameterSlot& slot : slots_) begin_update(kLbfgs, slot.parameter);
    for_each(flat, [](const ParameterSlot& slot, const Tensor& piece) {
      slot.master->change(kLbfgs, [&](const Tensor& own) { own.copy_(piece); });
    });
  }

  void add(const Tensor& flat, double alpha) const {
    for (const ParameterSlot& slot : slots_) begin_update(kLbfgs, slot.parameter);
    for_each(flat, [&](const ParameterSlot& slot, const Tensor& piece) {
      slot.master->change(kLbfgs, [&](const Tensor& own) { own.add_(piece, alpha); });
    });
  }

 private:
  void for_each(const Tensor& flat,
                FunctionRef<void(const ParameterSlot&, const Tensor& piece)> visit) const {
    std::int64_t first = 0;
    for (const ParameterSlot& slot : slots_) {
      const std::int64_t count = slot.parameter.numel();
      visit(slot, flat.narrow(0, first, count).view(slot.parameter.sizes()));
      first += count;
    }
  }

  std::vector<ParameterSlot> slots_;
  std::int64_t size_ = 0;
  TensorOptions options_ = kFloat32;
};

UpdateRule lbfgs_rule(const char* op, const optim::OptimizerOptions& any) {
  const auto& options = options_as<LBFGSOptions>(op, any);
  check_not_negative(op, "lr", options.lr());
  ACCRUE_CHECK(options.max_iter() >= 0 && options.max_eval().value_or(0) >= 0, op,
               ": max_iter and max_eval are ", options.max_iter(), " and ",
               options.max_eval().value_or(0), ", but must not be negative.");
  ACCRUE_CHECK(options.history_size() > 0, op, ": history_size is ", options.history_size(),
               ", but must be positive.");
  // A negative tolerance is a common way to turn its test off.
  ACCRUE_CHECK(!std::isnan(options.tolerance_grad()) && !std::isnan(options.tolerance_change()), op,
               ": the tolerances are ", options.tolerance_grad(), " and ",
               options.tolerance_change(), ", but must be numbers.");
  return {};
}

void conform_history(const char* op, std::span<ParameterSlot* const> slots,
                     optim::OptimizerParamState& any) {
  auto& state = state_as<LBFGSParamState>(op, any);
  constexpr std::int64_t kMostCounted = std::int64_t{1} << 62;
  const auto [least, most] = std::minmax(state.n_iter(), state.func_evals());
  ACCRUE_CHECK(least >= 0 && most <= kMostCounted, op, ": the state's n_iter and func_evals are ",
               state.n_iter(), " and ", state.func_evals(), ", but must be from 0 to ",
               kMostCounted, ".");
  ACCRUE_CHECK(
      state.old_dirs().size() == state.ro().size() && state.old_stps().size() == state.ro().size(),
      op, ": the state's old_dirs, old_stps and ro hold ", state.old_dirs().size(), ", ",
      state.old_stps().size(), " and ", state.ro().size(), " tensors, but must hold as many.");
  if (state.n_iter() == 0) return;

  const FlatParameters flat(op, slots);
  const auto conform = [&](const char* name, Tensor& kept, IntArrayRef sizes) {
    ACCRUE_CHECK(kept.defined() && !kept.is_sparse() && kept.sizes() == sizes, op, ": the state's ",
                 name, " is ", Describe{kept}, ", but these parameters need sizes ", sizes,
                 ". Clear state() when the parameters change.");
    keep_on_current_stream(kept);
    kept = kept.to(flat.options());
  };
  conform("d", state.d(), flat.size());
  conform("prev_flat_grad", state.prev_flat_grad(), flat.size());
  conform("H_diag", state.H_diag(), {});
  for (Tensor& each : state.old_dirs()) conform("old_dirs", each, flat.size());
  for (Tensor& each : state.old_stps()) conform("old_stps", each, flat.size());
  for (Tensor& each : state.ro()) conform("ro", each, {});
}

/// Adds the last move to the history, unless the loss curved too little along it.
void remember_move(LBFGSParamState& state, const Tensor& gradient, std::size_t history_size) {
  const Tensor change = gradient - state.prev_flat_grad();
  const Tensor move = state.d() * state.t();
  const Tensor curvature = (change * move).sum();
  if (!(curvature.item<double>() > 1e-10)) return;
  state.H_diag(curvature / (change * change).sum());
  state.ro().push_back(1 / curvature);
  state.old_dirs().push_back(change);
  state.old_stps().push_back(move);
  for (std::deque<Tensor>* list : {&state.ro(), &state.old_dirs(), &state.old_stps()}) {
    while (list->size() > history_size) list->pop_front();
  }
}

/// The two-loop recursion: minus the gradient, times the history's inverse Hessian.
Tensor descent_direction(const LBFGSParamState& state, const Tensor& gradient) {
  const auto weighted = [&](std::size_t i, const Tensor& a, const Tensor& b) {
    return ((a * b).sum() * state.ro()[i]).item<double>();
  };
  Tensor direction = -gradient;
  std::vector<double> weights(state.ro().size());
  for (std::size_t i = weights.size(); i-- > 0;) {
    weights[i] = weighted(i, state.old_stps()[i], direction);
    direction.add_(state.old_dirs()[i], -weights[i]);
  }
  direction.mul_(state.H_diag());
  for (std::size_t i = 0; i < weights.size(); ++i) {
    direction.add_(state.old_stps()[i], weights[i] - weighted(i, state.old_dirs()[i], direction));
  }
  return direction;
}

/// One call of LBFGS::step. It copies the options, since a closure may change them.
class LbfgsStep {
 public:
  LbfgsStep(std::span<ParameterSlot* const> slots, LBFGSOptions options, LBFGSParamState& state,
            const optim::Optimizer::LossClosure& closure)
      : flat_(kLbfgs, slots), options_(std::move(options)), state_(state), closure_(closure) {}

  Tensor run() {
    Tensor first_loss = evaluate();
    if (flat_.size() == 0 || is_stationary()) return first_loss;
    const std::int64_t most_evaluations =
        options_.max_eval().value_or(default_evaluations(options_));
    for (std::int64_t left = options_.max_iter(); left > 0; --left) {
      choose_move();
      const double slope = inner(gradient_, state_.d());
      if (slope > -options_.tolerance_change()) break;
      if (options_.strong_wolfe()) {
        search_line(slope);
      } else {
        flat_.add(state_.d(), state_.t());
        if (left > 1) evaluate();
      }
      if (left == 1 || evaluations_ >= most_evaluations || is_stationary() || has_stalled()) break;
    }
    return first_loss;
  }

 private:
  Tensor evaluate() {
    Tensor loss;
    {
      const AutoGradMode record(true);
      loss = closure_();
    }
    ACCRUE_CHECK(loss.defined() && loss.numel() == 1, kLbfgs, ": the closure returned ",
                 Describe{loss}, ", but must return the loss, as one element.");
    loss_ = loss.item<double>();
    gradient_ = flat_.gradient();
    ++evaluations_;
    ++state_.func_evals();
    return loss;
  }

  bool is_stationary() const { return largest(gradient_) <= options_.tolerance_grad(); }
  bool has_stalled() const {
    return largest(state_.d() * state_.t()) <= options_.tolerance_change() ||
           std::abs(loss_ - state_.prev_loss()) < options_.tolerance_change();
  }

  void choose_move() {
    if (state_.n_iter() == 0) {
      state_ = LBFGSParamState().func_evals(state_.func_evals());
      state_.H_diag(ones({}, flat_.options())).d(-gradient_);
      state_.t(std::min(1.0, 1 / gradient_.abs().sum().item<double>()) * options_.lr());
    } else {
      remember_move(state_, gradient_, options_.history_size());
      state_.d(descent_direction(state_, gradient_)).t(options_.lr());
    }
    state_.prev_flat_grad(gradient_).prev_loss(loss_);
    ++state_.n_iter();
  }

  void search_line(double slope) {
    const Tensor origin = flat_.values();
    const Tensor& direction = state_.d();
    const auto move_to = [&](double t) { flat_.assign(origin.add(direction, t)); };
    const auto probe = [&](double t) {
      move_to(t);
      try {
        evaluate();
      } catch (...) {
        flat_.assign(origin);
        throw;
      }
      return LinePoint{t, loss_, inner(gradient_, direction), gradient_};
    };
    const LinePoint found =
        strong_wolfe(probe, {0, loss_, slope, gradient_}, state_.t(), largest(direction));
    move_to(found.t);
    state_.t(found.t);
    loss_ = found.loss;
    gradient_ = found.gradient;
  }

  const FlatParameters flat_;
  const LBFGSOptions options_;
  LBFGSParamState& state_;
  const optim::Optimizer::LossClosure& closure_;

  // At the parameters' present values.
  double loss_ = 0;
  Tensor gradient_;
  std::int64_t evaluations_ = 0;
};

void check_one_group(const optim::Optimizer& optimizer) {
  ACCRUE_CHECK(optimizer.param_groups().size() == 1, kLbfgs, ": it has ",
               optimizer.param_groups().size(), " parameter groups, but takes exactly one.");
}

constexpr OptimizerKind kLbfgsKind{.name = kLbfgs,
                                   .read_rule = lbfgs_rule,
                                   .make_state = make_state<LBFGSParamState>,
                                   .moments = nullptr,
                                   .conform = conform_history};

}  // namespace
}  // namespace accrue::detail

namespace accrue::optim {

LBFGSOptions& LBFGSOptions::line_search_fn(std::optional<std::string_view> name) {
  ACCRUE_CHECK(!name || name == "strong_wolfe", "LBFGSOptions: line_search_fn is ",
               detail::json_string(*name), ", but must be \"strong_wolfe\" or none.");
  return strong_wolfe(name.has_value());
}

LBFGS::LBFGS(const std::vector<OptimizerParamGroup>& groups, const LBFGSOptions& defaults)
    : Optimizer(groups, defaults.clone()) {
  detail::check_one_group(*this);
  detail::Stepper::of(*this).set_kind(detail::kLbfgsKind, *this);
  for (OptimizerOptions* each : {defaults_.get(), &param_groups_[0].options()}) {
    auto& options = static_cast<LBFGSOptions&>(*each);
    if (!options.max_eval()) options.max_eval(detail::default_evaluations(options));
  }
}

Tensor LBFGS::step(LossClosure closure) {
  using detail::kLbfgs;
  ACCRUE_CHECK(closure, kLbfgs, ": step needs a closure that computes the loss and its gradients.");
  const NoGradGuard no_grad;
  detail::check_one_group(*this);
  detail::Stepper& stepper = detail::Stepper::of(*this);
  stepper.check(*this);
  ACCRUE_CHECK(!stepper.slots().empty(), kLbfgs, ": it has no parameters.");
  for (const detail::ParameterSlot* slot : stepper.slots()) {
    detail::begin_update(kLbfgs, slot->parameter);
  }

  // A closure may read or change state(), so the step works on a copy of the entry. The copy is
  // stored even if the closure throws, since the parameters have moved with it.
  const Tensor first = stepper.slots()[0]->parameter;
  LBFGSParamState state;
  if (OptimizerParamState* known = detail::find_state(*this, first)) {
    detail::conform_history(kLbfgs, stepper.slots(), *known);
    state = static_cast<LBFGSParamState&>(*known);
  }
  const auto store = [&] {
    auto& entry = state_[first.unsafeGetTensorImpl()];
    if (!entry) entry = std::make_unique<LBFGSParamState>();
    detail::state_as<LBFGSParamState>(kLbfgs, *entry) = state;
  };
  const auto& options = static_cast<const LBFGSOptions&>(param_groups_[0].options());
  try {
    Tensor loss = detail::LbfgsStep(stepper.slots(), options, state, closure).run();
    store();
    return loss;
  } catch (...) {
    store();
    throw;
  }
}

}  // namespace accrue::optim
