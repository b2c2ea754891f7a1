// A small training run with every kind of state that a checkpoint holds.
#pragma once

#include <accrue/accrue.h>
#include <accrue/checkpoint.h>

#include "tests/io/bytes.h"

namespace accrue::test {

struct Recipe {
  const char* name = "";
  ScalarType type = kFloat32;
  bool adam = false;  ///< Otherwise SGD, and the table's gradient is sparse.
  AccumulatorOptions window = {.steps = 3};
};

struct SessionModel : nn::Module {
  explicit SessionModel(TensorOptions options) {
    table = register_parameter("table", randn({6, 4}, options));
    transposed = register_parameter("transposed", randn({4, 4}, options).t().detach());
    register_parameter("unused", ones({2}, options));
    layer = register_module("layer", nn::Linear(4, 4));
    layer->to(options.device(), options.dtype());
    register_module("again", layer);
    calls = register_buffer("calls", zeros({}, options.dtype(kInt64)));
  }

  Tensor table, transposed, calls;
  nn::Linear layer{nullptr};
};

inline std::unique_ptr<optim::Optimizer> make_optimizer(const SessionModel& model, bool adam) {
  const std::vector<optim::OptimizerParamGroup> groups = {model.parameters(false),
                                                          model.layer->parameters()};
  if (adam) return std::make_unique<optim::AdamW>(groups, optim::AdamWOptions(0.01).amsgrad(true));
  return std::make_unique<optim::SGD>(groups, optim::SGDOptions(0.01).momentum(0.9).dampening(0.1));
}

struct Session {
  explicit Session(const Recipe& recipe = {}, Device device = kCPU)
      : sparse(!recipe.adam),
        model(dtype(recipe.type).device(device)),
        optimizer(make_optimizer(model, recipe.adam)),
        accumulator(model.parameters(), recipe.window) {}

  /// Runs micro-batches of uneven sizes, with dropout and a falling rate, until there are `total`.
  void train(std::int64_t total) {
    for (; batch < total; ++batch) {
      const std::int64_t count = 2 + batch % 4;
      const Tensor rows = randint(6, {count}, model.calls.options());
      Tensor x = dropout(embedding(model.table, rows, -1, false, sparse), 0.25, true);
      if (batch % 2 == 1) x = x.matmul(model.transposed);
      const Tensor loss = model.layer(model.layer(x).tanh()).to(kFloat32).pow(2).mean();
      model.calls += 1;
      if (!accumulator.backward(loss, 0.1 * static_cast<double>(count))) continue;
      optimizer->step();
      optim::OptimizerOptions& options = optimizer->param_groups()[1].options();
      options.set_lr(options.get_lr() * 0.9);
    }
  }

  TrainingState state() { return {&model, optimizer.get(), &accumulator, {{"batch", batch}}}; }

  /// All that can be seen from outside.
  std::string fingerprint() const {
    std::ostringstream text;
    text << std::hexfloat << batch << ' ' << accumulator.position() << ' ' << accumulator.weight()
         << ' ' << accumulator.windows() << ' ' << accumulator.skipped() << ' '
         << accumulator.loss_scale() << ' ' << accumulator.grad_norm().value_or(-1) << ' '
         << optimizer->param_groups()[1].options().get_lr() << bits(model.calls);
    for (const Tensor& each : model.parameters()) text << bits(each) << bits(each.grad());
    return text.str();
  }

  bool sparse;
  SessionModel model;
  std::unique_ptr<optim::Optimizer> optimizer;
  Accumulator accumulator;
  std::int64_t batch = 0;
};

}  // namespace accrue::test
