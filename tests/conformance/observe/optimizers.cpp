// Optimizers and clipping.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

/// The second is column-major, and the third gets a gradient only now and then.
std::vector<Tensor> make_parameters(ScalarType type) {
  return {sample_leaf({4, 2}, 0, type), sample({2, 3}, 1, type).t().detach().requires_grad_(),
          sample_leaf({}, 2, type)};
}

Tensor backward_step(const std::vector<Tensor>& p, int step, bool sparse) {
  const Tensor rows = torch::embedding(p[0], torch::tensor({3, step % 3, 3}), -1, false, sparse);
  Tensor loss = torch::linear(rows, p[1]).sin().sum();
  if (step % 2 == 1) loss = loss * p[2];
  loss.backward();
  return loss.detach();
}

template <class Optimizer, class Options>
void train(const Options& options, ScalarType type, bool sparse = false) {
  const std::vector<Tensor> p = make_parameters(type);
  std::vector<optim::OptimizerParamGroup> groups;
  groups.emplace_back(std::vector{p[0]});
  Optimizer optimizer(groups, options);
  auto slower = std::make_unique<Options>(options);
  slower->lr(options.lr() / 2);
  optimizer.add_param_group({{p[1], p[2]}, std::move(slower)});
  for (int step = 0; step < 6; ++step) {
    optimizer.zero_grad(step != 4);
    if (step == 3) optimizer.param_groups()[0].options().set_lr(0.02);
    const std::int64_t version = p[1]._version();
    note("loss", optimizer.step([&] { return backward_step(p, step, sparse); }));
    note("changed", p[1]._version() > version);
  }
  note("parameters", p);
  note("grad", p[1].grad());
}

void steps(ScalarType type) {
  using optim::Adam, optim::AdamOptions, optim::AdamW, optim::AdamWOptions;
  using optim::SGD, optim::SGDOptions;
  ATTEMPT(train<SGD>(SGDOptions(0.1), type));
  ATTEMPT(train<SGD>(SGDOptions(0.1), type, true));
  ATTEMPT(train<SGD>(SGDOptions(0.1).momentum(0.9), type, true));
  ATTEMPT(train<SGD>(SGDOptions(0.1).momentum(0.9).dampening(0.2).weight_decay(0.1), type));
  ATTEMPT(train<SGD>(SGDOptions(0.1).momentum(0.5).nesterov(true), type));
  ATTEMPT(train<SGD>(SGDOptions(0.1).nesterov(true), type));
  ATTEMPT(train<SGD>(SGDOptions(-1), type));
  ATTEMPT(train<Adam>(AdamOptions(), type));
  ATTEMPT(train<Adam>(AdamOptions(), type, true));
  ATTEMPT(train<Adam>(AdamOptions(0.1).betas({0.5, 0.6}).eps(0.01).weight_decay(0.1), type));
  ATTEMPT(train<Adam>(AdamOptions(0.1).betas({0.5, 0.1}).amsgrad(true), type));
  ATTEMPT(train<Adam>(AdamOptions().betas({1, 0.5}), type));
  ATTEMPT(train<AdamW>(AdamWOptions(), type));
  ATTEMPT(train<AdamW>(AdamWOptions(0.1).weight_decay(0.3).amsgrad(true), type));
  ATTEMPT(train<AdamW>(AdamWOptions().eps(-1), type));
}

void composed_steps(ScalarType type) {
  using optim::Adagrad, optim::AdagradOptions, optim::RMSprop, optim::RMSpropOptions;
  ATTEMPT(train<RMSprop>(RMSpropOptions(), type));
  ATTEMPT(train<RMSprop>(RMSpropOptions(), type, true));
  ATTEMPT(train<RMSprop>(RMSpropOptions(0.1).alpha(0.5).eps(0.01).weight_decay(0.1), type));
  ATTEMPT(train<RMSprop>(RMSpropOptions(0.1).alpha(0.8).momentum(0.5), type));
  ATTEMPT(train<RMSprop>(RMSpropOptions(0.1).alpha(0.8).centered(true), type));
  ATTEMPT(train<RMSprop>(RMSpropOptions().alpha(0.8).centered(true).momentum(0.5), type));
  ATTEMPT(train<RMSprop>(RMSpropOptions().alpha(-1), type));
  ATTEMPT(train<RMSprop>(RMSpropOptions().momentum(-1), type));
  // libtorch's Adagrad has no state for a group that is added later.
  const auto adagrad = [&](const AdagradOptions& options, bool sparse = false) {
    const std::vector<Tensor> p = make_parameters(type);
    Adagrad optimizer(p, options);
    for (int step = 0; step < 6; ++step) {
      optimizer.zero_grad();
      note("loss", optimizer.step([&] { return backward_step(p, step, sparse); }));
    }
    note("parameters", p);
  };
  ATTEMPT(adagrad(AdagradOptions()));
  ATTEMPT(adagrad(AdagradOptions(0.5).lr_decay(0.3).weight_decay(0.1).eps(0.01)));
  ATTEMPT(adagrad(AdagradOptions(0.5).initial_accumulator_value(2)));
  ATTEMPT(adagrad(AdagradOptions(0.5).initial_accumulator_value(2).lr_decay(0.3), true));
  ATTEMPT(adagrad(AdagradOptions().weight_decay(0.1), true));
  ATTEMPT(adagrad(AdagradOptions().lr_decay(-1)));
  ATTEMPT(adagrad(AdagradOptions().initial_accumulator_value(-1)));
}

/// Notes every point at which the loss is asked for, so the line search must take the same turns.
void minimize(const optim::LBFGSOptions& options, Tensor (*loss_of)(const Tensor&),
              ScalarType type = kDouble) {
  const std::vector<Tensor> p = {sample_leaf({2}, 0, type), sample_leaf({1, 2}, 1, type),
                                 sample_leaf({}, 2, type)};
  optim::LBFGS optimizer(p, options);
  for (int step = 0; step < 2; ++step) {
    const Tensor first = optimizer.step([&] {
      optimizer.zero_grad();
      const Tensor x = torch::cat({p[0], p[1][0]});
      note_values("point", x, kFloat);
      Tensor loss = loss_of(x);
      loss.backward();
      return loss;
    });
    note_values("loss", first, kFloat);
  }
  for (const Tensor& each : p) note_values("parameter", each, kFloat);
  const auto& state =
      static_cast<optim::LBFGSParamState&>(*optimizer.state().at(p[0].unsafeGetTensorImpl()));
  note("counts", text_of(optimizer.state().size(), ' ', state.n_iter(), ' ', state.func_evals(),
                         ' ', state.old_dirs().size()));
  note("t", state.t());
  note("prev_loss", state.prev_loss());
  note_values("d", state.d(), kFloat);
  note("max_eval", static_cast<optim::LBFGSOptions&>(optimizer.defaults()).max_eval().value());
}

Tensor bowl(const Tensor& x) { return (x * x * torch::arange(1, 5)).sum(); }
Tensor shallow_bowl(const Tensor& x) { return bowl(x - 40) * 1e-3; }
Tensor waves(const Tensor& x) { return (x * 3).sin().sum() + bowl(x) * 0.1; }
Tensor hill(const Tensor& x) { return -x.abs().pow(1.5).sum(); }
Tensor kink(const Tensor& x) { return ((x - 0.1).pow(2) + 1e-3).sqrt().sum(); }
Tensor valley(const Tensor& x) {
  const Tensor head = x.slice(0, 0, -1);
  return ((x.slice(0, 1) - head * head).pow(2) * 100 + (head - 1).pow(2)).sum();
}

void lbfgs_steps() {
  using optim::LBFGSOptions;
  const auto wolfe = [](double rate, std::int64_t iterations) {
    return LBFGSOptions(rate).max_iter(iterations).max_eval(60).line_search_fn("strong_wolfe");
  };
  ATTEMPT(minimize(LBFGSOptions(), bowl));
  ATTEMPT(minimize(LBFGSOptions(0.5).max_iter(3), bowl, kFloat));
  ATTEMPT(minimize(LBFGSOptions(0.5).max_iter(5).history_size(2), valley));
  ATTEMPT(minimize(LBFGSOptions(0.2).max_eval(3), waves));
  ATTEMPT(minimize(LBFGSOptions().tolerance_grad(0.1), bowl));
  ATTEMPT(minimize(LBFGSOptions().tolerance_change(0.1), bowl));
  ATTEMPT(minimize(wolfe(1, 10), valley));
  ATTEMPT(minimize(wolfe(1, 2), bowl, kFloat));
  ATTEMPT(minimize(wolfe(1, 4), shallow_bowl));
  ATTEMPT(minimize(wolfe(1, 4), waves));
  ATTEMPT(minimize(wolfe(30, 3), waves));
  ATTEMPT(minimize(wolfe(0.01, 4), waves));
  ATTEMPT(minimize(wolfe(1, 1), hill));
  ATTEMPT(minimize(wolfe(1, 2), kink));
  const Tensor x = sample_leaf({});
  x.backward();
  ATTEMPT(optim::LBFGS({x}, LBFGSOptions().line_search_fn("armijo")).step([&] { return x * 1; }));
  ATTEMPT(optim::LBFGS(make_parameters(kFloat)).step(nullptr));
  ATTEMPT(optim::LBFGS({std::vector{sample_leaf({})}, std::vector{sample_leaf({})}}, 1.0));
}

void vectors() {
  const std::vector<Tensor> p = {sample_leaf({2, 2}), sample_leaf({}, 1), sample_leaf({3}, 2)};
  OBSERVE(nn::utils::parameters_to_vector(p));
  OBSERVE(nn::utils::parameters_to_vector({p[0], sample({2}, 0, kDouble)}));
  OBSERVE(nn::utils::parameters_to_vector({}));
  scenario("transposed", [&] { nn::utils::parameters_to_vector({p[0].t()}); });
  for (const std::int64_t size : {8, 10}) {
    const Tensor vector = sample({size}, 3, size == 8 ? kFloat : kDouble);
    nn::utils::vector_to_parameters(vector, p);
    vector.add_(1);
    note("parameters", p);
  }
  ATTEMPT(nn::utils::vector_to_parameters(sample({7}), p));
}

void clip(double most, double order, double factor = 1, bool strict = false) {
  const std::vector<Tensor> p = make_parameters(kFloat);
  backward_step(p, 0, false);
  p[1].grad().mul_(factor);
  note("norm", nn::utils::clip_grad_norm_(p, most, order, strict));
  note("grads", std::vector{p[0].grad(), p[1].grad(), p[2].grad()});
}

}  // namespace

void observe_optimizers() {
  for (const ScalarType type : {kFloat, kDouble}) scenario(name_of(type), [&] { steps(type); });
  for (const ScalarType type : {kFloat, kDouble}) {
    scenario(text_of("composed ", name_of(type)), [&] { composed_steps(type); });
  }
  scenario("LBFGS", [] { lbfgs_steps(); });
  scenario("vectors", [] { vectors(); });
  const Tensor x = sample_leaf({2});
  ATTEMPT(optim::SGD({x * 2}, 0.1));
  ATTEMPT(optim::SGD({x}, 0.1).add_param_group(std::vector{x}));
  OBSERVE(optim::SGD({x}, 0.1).step());

  for (const double order : {2.0, 1.0, 3.5, 0.5, 0.0, -1.0, HUGE_VAL, -HUGE_VAL}) {
    scenario(text_of("order ", order), [&] {
      ATTEMPT(clip(0.5, order));
      ATTEMPT(clip(1000, order));
    });
  }
  ATTEMPT(clip(0, 2));
  ATTEMPT(clip(1, 2, HUGE_VAL));
  ATTEMPT(clip(1, 2, NAN));
  ATTEMPT(clip(1, 2, NAN, true));
  OBSERVE(nn::utils::clip_grad_norm_(x, 1));
}

}  // namespace accrue::test
