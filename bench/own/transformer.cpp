// Forward and backward through a linear layer, causal attention and a whole transformer.
//
// The check works out the right results in float64, and leaves them in the arena with the operands.
// bench/peers/pytorch.py reads both there, so it does the same work and is held to the same
// results.
#include <cmath>

#include "bench/own/llama.h"

namespace worker {
namespace {

using namespace accrue;

/// Runs forward and backward, and returns the outputs that are to be checked.
using Pass = std::function<Tensors(const Inputs&)>;

/// The outputs, then the gradients. Reading these completes any sum that was put off.
Tensors results_of(const Pass& pass, const Inputs& inputs) {
  for (const Tensor& leaf : inputs.leaves) leaf.mutable_grad() = Tensor();
  Tensors results = pass(inputs);
  for (const Tensor& leaf : inputs.leaves) results.push_back(leaf.grad());
  return results;
}

Job checked_job(const Inputs& inputs, const Pass& pass, const Pass& reference) {
  return {[=] { results_of(pass, inputs); },
          [=] {
            const Tensors expected = results_of(reference, inputs.to(kFloat64));
            write_arena({inputs.leaves, inputs.data, expected});
            results_of(pass, inputs);  // The second step shows whether this one left anything.
            const Tensors found = results_of(pass, inputs);
            for (std::size_t i = 0; i < found.size(); ++i) {
              const std::vector<float> right = values_of(expected[i]);
              require_close("result " + std::to_string(i), values_of(found[i]),
                            std::vector<double>(right.begin(), right.end()),
                            inputs.leaves[0].dtype() == kFloat32 ? 1e-4 : 0.05);
            }
          }};
}

Tensor weight_matrix(Random& random, std::int64_t outputs, std::int64_t inputs) {
  return uniform(random, {outputs, inputs}, 1 / std::sqrt(static_cast<double>(inputs)));
}

/// The width of a Llama's feed-forward layer.
std::int64_t hidden_width(std::int64_t width) { return 8 * width / 3; }

Tensors linear_pass(const Inputs& inputs) {
  const Tensor y = linear(inputs.leaves[0], inputs.leaves[1], inputs.leaves[2]);
  y.backward(inputs.data[0]);
  return {y};
}

Tensors attention_pass(const Inputs& inputs) {
  const Tensors& x = inputs.leaves;
  const Tensor y = attend(x[0], x[1], x[2]);
  y.backward(inputs.data[0]);
  return {y};
}

/// Takes a few queries at a time, so that its memory is linear in the length.
Tensors attention_by_definition(const Inputs& inputs) {
  constexpr std::int64_t kQueries = 128;
  const Tensors& x = inputs.leaves;
  Tensors outputs;
  for (std::int64_t begin = 0; begin < x[0].size(2); begin += kQueries) {
    const std::int64_t end = std::min(begin + kQueries, x[0].size(2));
    const Tensor scores = matmul(x[0].slice(2, begin, end) / std::sqrt(kHeadSize),
                                 x[1].slice(2, 0, end).transpose(2, 3));
    const Tensor mask = where(arange(end) <= arange(begin, end).unsqueeze(1), 0, -HUGE_VAL);
    outputs.push_back(matmul(softmax(scores + mask, 3), x[2].slice(2, 0, end)));
    outputs.back().backward(inputs.data[0].slice(2, begin, end));
  }
  return {cat(outputs, 2)};
}

Tensor loss_on_rows(const Inputs& inputs, std::int64_t first, std::int64_t rows,
                    std::int64_t reduction = Reduction::Mean) {
  return llama_loss(inputs.data[0].narrow(0, first, rows), inputs.data[1], inputs.data[2],
                    inputs.leaves, {}, reduction);
}

Tensors plain_loop(const Inputs& inputs) {
  const std::int64_t count = inputs.data[0].size(0);
  for (std::int64_t i = 0; i < count; ++i) (loss_on_rows(inputs, i, 1) / count).backward();
  return {};
}

Inputs llama_inputs(std::int64_t width, std::int64_t rows, std::int64_t tokens) {
  constexpr int kLayers = 2;
  const std::int64_t hidden = hidden_width(width), vocabulary = 8 * width;
  Random random;
  const auto scale = [&] { return uniform(random, {width}, 0.1, 1); };
  Tensors leaves{weight_matrix(random, vocabulary, width)};
  for (int layer = 0; layer < kLayers; ++layer) {
    leaves.push_back(scale());
    for (int i = 0; i < 4; ++i) leaves.push_back(weight_matrix(random, width, width));
    leaves.push_back(scale());
    for (int i = 0; i < 2; ++i) leaves.push_back(weight_matrix(random, hidden, width));
    leaves.push_back(weight_matrix(random, width, hidden));
  }
  leaves.push_back(scale());
  const Tensor ids = tensor_of(random.indices(rows * (tokens + 1), vocabulary)).view({rows, -1});
  const Tensors angles = rotation(tokens);
  return {leaves, {ids, angles[0], angles[1]}};
}

}  // namespace

Job transformer_job(const Arguments& arguments) {
  const std::string& work = arguments.text("work");
  const ScalarType type = type_named(arguments.text("type")).value();
  const std::int64_t width = arguments.number("width"), tokens = arguments.number("tokens");
  Random random;
  if (work == "linear") {
    const std::int64_t hidden = hidden_width(width);
    const Inputs inputs{{uniform(random, {tokens, width}), weight_matrix(random, hidden, width),
                         uniform(random, {hidden})},
                        {uniform(random, {tokens, hidden})}};
    return checked_job(inputs.to(type), linear_pass, linear_pass);
  }
  if (work.starts_with("attention")) {
    const auto inputs_of = [&](std::int64_t length) {
      const auto x = [&] { return uniform(random, {1, width / kHeadSize, length, kHeadSize}); };
      return Inputs{{x(), x(), x()}, {x()}}.to(type);
    };
    // A first step's peak must neither include start-up nor be served by cached blocks.
    attention_pass(inputs_of(std::min<std::int64_t>(tokens, 128)));
    Job job = checked_job(inputs_of(tokens), attention_pass, attention_by_definition);
    empty_cache(kCPU);
    return job;
  }
  const std::int64_t rows = arguments.number("rows");
  const Inputs inputs = llama_inputs(width, rows, tokens).to(type);
  if (work == "step") return checked_job(inputs, plain_loop, plain_loop);

  if (work.starts_with("split-invariant")) {
    // Made for each step, since while it lives it would choose the kernels of the check too.
    const Pass window = [=,
                         is_on = arguments.number("invariant") != 0](const Inputs& own) -> Tensors {
      Accumulator accumulator(own.leaves, {.steps = rows, .split_invariant = is_on});
      for (std::int64_t i = 0; i < rows; ++i) {
        accumulator.backward_sum(loss_on_rows(own, i, 1, Reduction::Sum),
                                 static_cast<double>(tokens));
      }
      return {};
    };
    empty_cache(kCPU);
    return checked_job(inputs, window, plain_loop);
  }

  const std::int64_t batch = arguments.number("batch");
  const auto accumulator =
      std::make_shared<Accumulator>(inputs.leaves, AccumulatorOptions{.steps = rows / batch});
  const Pass window = [=](const Inputs& own) -> Tensors {
    for (std::int64_t i = 0; i < rows; i += batch)
      accumulator->backward(loss_on_rows(own, i, batch));
    return {};
  };
  return checked_job(inputs, window, plain_loop);
}

}  // namespace worker
