#include "runtime/optim/fields.h"

#include <accrue/optim.h>

#include <algorithm>

#include "runtime/core/check.h"
#include "runtime/support/text.h"

namespace accrue::detail {
namespace {

template <class Options>
std::vector<Field> adam_option_fields(Options& own) {
  return {{"lr", &own.lr()},
          {"beta1", &std::get<0>(own.betas())},
          {"beta2", &std::get<1>(own.betas())},
          {"eps", &own.eps()},
          {"weight_decay", &own.weight_decay()},
          {"amsgrad", &own.amsgrad()}};
}

template <class State>
std::vector<Field> adam_state_fields(State& own) {
  return {{"step", &own.step()},
          {"exp_avg", &own.exp_avg()},
          {"exp_avg_sq", &own.exp_avg_sq()},
          {"max_exp_avg_sq", &own.max_exp_avg_sq()}};
}

template <class T>
bool same_value(const T& a, const T& b) {
  return a == b;
}
bool same_value(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined()) return a.defined() == b.defined();
  return a.sizes() == b.sizes() && a.eq(b).all().item<bool>();
}
bool same_value(const std::deque<Tensor>& a, const std::deque<Tensor>& b) {
  return std::ranges::equal(a, b,
                            [](const Tensor& x, const Tensor& y) { return same_value(x, y); });
}

template <class Base>
bool same_members(const Base& a, const Base& b) {
  const auto same = [](const Field& x, const Field& y) {
    return std::visit([&]<class T>(T* own) { return same_value(*own, *std::get<T*>(y.member)); },
                      x.member);
  };
  return std::ranges::equal(fields_of(const_cast<Base&>(a)), fields_of(const_cast<Base&>(b)), same);
}

}  // namespace

std::vector<Field> fields_of(optim::OptimizerOptions& options) {
  if (auto* own = dynamic_cast<optim::AdamOptions*>(&options)) return adam_option_fields(*own);
  if (auto* own = dynamic_cast<optim::AdamWOptions*>(&options)) return adam_option_fields(*own);
  if (auto* own = dynamic_cast<optim::SGDOptions*>(&options)) {
    return {{"lr", &own->lr()},
            {"momentum", &own->momentum()},
            {"dampening", &own->dampening()},
            {"weight_decay", &own->weight_decay()},
            {"nesterov", &own->nesterov()}};
  }
  if (auto* own = dynamic_cast<optim::RMSpropOptions*>(&options)) {
    return {{"lr", &own->lr()},
            {"alpha", &own->alpha()},
            {"eps", &own->eps()},
            {"weight_decay", &own->weight_decay()},
            {"momentum", &own->momentum()},
            {"centered", &own->centered()}};
  }
  if (auto* own = dynamic_cast<optim::AdagradOptions*>(&options)) {
    return {{"lr", &own->lr()},
            {"lr_decay", &own->lr_decay()},
            {"weight_decay", &own->weight_decay()},
            {"initial_accumulator_value", &own->initial_accumulator_value()},
            {"eps", &own->eps()}};
  }
  if (auto* own = dynamic_cast<optim::LBFGSOptions*>(&options)) {
    return {{"lr", &own->lr()},
            {"max_iter", &own->max_iter()},
            {"max_eval", &own->max_eval()},
            {"tolerance_grad", &own->tolerance_grad()},
            {"tolerance_change", &own->tolerance_change()},
            {"history_size", &own->history_size()},
            {"strong_wolfe", &own->strong_wolfe()}};
  }
  return {};
}

std::vector<Field> fields_of(optim::OptimizerParamState& state) {
  if (auto* own = dynamic_cast<optim::AdamParamState*>(&state)) return adam_state_fields(*own);
  if (auto* own = dynamic_cast<optim::AdamWParamState*>(&state)) return adam_state_fields(*own);
  if (auto* own = dynamic_cast<optim::SGDParamState*>(&state)) {
    return {{"momentum_buffer", &own->momentum_buffer()}};
  }
  if (auto* own = dynamic_cast<optim::RMSpropParamState*>(&state)) {
    return {{"step", &own->step()},
            {"square_avg", &own->square_avg()},
            {"momentum_buffer", &own->momentum_buffer()},
            {"grad_avg", &own->grad_avg()}};
  }
  if (auto* own = dynamic_cast<optim::AdagradParamState*>(&state)) {
    return {{"step", &own->step()}, {"sum", &own->sum()}};
  }
  if (auto* own = dynamic_cast<optim::LBFGSParamState*>(&state)) {
    return {{"func_evals", &own->func_evals()},
            {"n_iter", &own->n_iter()},
            {"t", &own->t()},
            {"d", &own->d()},
            {"prev_loss", &own->prev_loss()},
            {"prev_flat_grad", &own->prev_flat_grad()},
            {"H_diag", &own->H_diag()},
            {"old_dirs", &own->old_dirs()},
            {"old_stps", &own->old_stps()},
            {"ro", &own->ro()}};
  }
  return {};
}

bool same_fields(const optim::OptimizerOptions& a, const optim::OptimizerOptions& b) {
  return same_members(a, b);
}

bool same_fields(const optim::OptimizerParamState& a, const optim::OptimizerParamState& b) {
  return same_members(a, b);
}

void fail_override(const char* op, const std::type_info& type) {
  fail({op, ": ", type_name(type), " does not override this function, and must if it is used."});
}

}  // namespace accrue::detail
