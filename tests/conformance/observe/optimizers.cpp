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
