// Whole training steps on a device, in bfloat16 and with random weights, and attention alone.
//
// At a width of 768 the models have the shapes of GPT-2 124M and of SmolLM2-135M. Their other sizes
// follow the width, so that a small one can be rehearsed. bench/peers/pytorch_gpu.py has the same.
#include "bench/own/llama.h"

namespace worker {
namespace {

using namespace accrue;

constexpr std::int64_t kFullWidth = 768;

/// The mean loss on token ids, [rows, tokens + 1].
using Loss = Tensor (*)(const Inputs&, const Tensor& ids);

Tensor gpt2_loss(const Inputs& inputs, const Tensor& ids) {
  const Tensor& table = inputs.leaves[0];
  const std::int64_t rows = ids.size(0), tokens = ids.size(1) - 1;
  auto next = inputs.leaves.begin() + 2;
  const auto normed = [&](const Tensor& x) {
    next += 2;
    return layer_norm(x, {table.size(1)}, next[-2], next[-1]);
  };
  const auto project = [&](const Tensor& x) {
    next += 2;
    return linear(x, next[-2], next[-1]);
  };
  Tensor x = embedding(table, ids.narrow(1, 0, tokens)) + inputs.leaves[1];
  while (next + 2 != inputs.leaves.end()) {
    const Tensors qkv = project(normed(x)).view({rows, tokens, -1, kHeadSize}).chunk(3, 2);
    const Tensor y = attend(qkv[0].transpose(1, 2), qkv[1].transpose(1, 2), qkv[2].transpose(1, 2));
    x = x + project(y.transpose(1, 2).flatten(2));
    x = x + project(gelu(project(normed(x)), "tanh"));
  }
  return linear_cross_entropy(normed(x), table, ids.narrow(1, 1, tokens));
}

/// The vocabulary is padded to 50,304, which suits PyTorch best.
Inputs gpt2_inputs(std::int64_t width, std::int64_t rows, std::int64_t tokens) {
  const std::int64_t vocabulary = 131 * width / 2;
  Random random;
  Tensors leaves{uniform(random, {vocabulary, width}, 0.02),
                 uniform(random, {tokens, width}, 0.02)};
  const auto add_norm = [&] {
    leaves.insert(leaves.end(), {uniform(random, {width}, 0.1, 1), uniform(random, {width}, 0.02)});
  };
  const auto add_linear = [&](std::int64_t outputs, std::int64_t inputs) {
    leaves.insert(leaves.end(), {uniform(random, {outputs * width, inputs * width}, 0.02),
                                 uniform(random, {outputs * width}, 0.02)});
  };
  for (std::int64_t layer = 0; layer < width / kHeadSize; ++layer) {
    add_norm();
    add_linear(3, 1);
    add_linear(1, 1);
    add_norm();
    add_linear(4, 1);
    add_linear(1, 4);
  }
  add_norm();
  return {leaves, {tensor_of(random.indices(rows * (tokens + 1), vocabulary)).view({rows, -1})}};
}

/// The leaves are adapters for the queries and values, and the model itself is data.
Tensor lora_loss(const Inputs& inputs, const Tensor& ids) {
  return llama_loss(ids, inputs.data[1], inputs.data[2], std::span(inputs.data).subspan(3),
                    inputs.leaves);
}

Inputs lora_inputs(std::int64_t scale, std::int64_t rows, std::int64_t tokens) {
  constexpr std::int64_t kRank = 8;
  const std::int64_t key_width = std::max<std::int64_t>(3 * scale / kFullWidth, 1) * kHeadSize;
  const std::int64_t width = 3 * key_width, hidden = 8 * key_width, vocabulary = 64 * scale;
  Random random;
  const auto matrix = [&](std::int64_t outputs, std::int64_t inputs) {
    return uniform(random, {outputs, inputs}, 0.02);
  };
  const auto norm = [&] { return uniform(random, {width}, 0.1, 1); };
  const Tensors angles = rotation(tokens);
  Inputs all{{},
             {tensor_of(random.indices(rows * (tokens + 1), vocabulary)).view({rows, -1}),
              angles[0], angles[1], matrix(vocabulary, width)}};
  for (std::int64_t layer = 0; layer < 30 * scale / kFullWidth; ++layer) {
    all.leaves.insert(all.leaves.end(), {matrix(kRank, width), matrix(width, kRank),
                                         matrix(kRank, width), matrix(key_width, kRank)});
    all.data.insert(all.data.end(),
                    {norm(), matrix(width, width), matrix(key_width, width),
                     matrix(key_width, width), matrix(width, width), norm(), matrix(hidden, width),
                     matrix(hidden, width), matrix(width, hidden)});
  }
  all.data.push_back(norm());
  return all;
}

Tensor all_gradients(const Inputs& inputs) {
  Tensors parts;
  for (const Tensor& leaf : inputs.leaves) parts.push_back(leaf.grad().flatten().to(kFloat32));
  return cat(parts);
}

/// `reference` leaves the right gradients in a float64 copy of the inputs, a row at a time.
Job device_job(const Inputs& inputs, const Step& step,
               const std::function<void(const Inputs&, std::int64_t row)>& reference,
               std::int64_t rows) {
  const Device device = inputs.leaves[0].device();
  const auto check = [=] {
    const Inputs wide = inputs.to(kFloat64, device);
    for (std::int64_t row = 0; row < rows; ++row) reference(wide, row);
    const Tensor right = all_gradients(wide);
    write_arena({inputs.leaves, inputs.data, {right}});
    step();
    const Tensor first = all_gradients(inputs);
    step();
    require(all_gradients(inputs).equal(first), "two steps gave different bits");
    const auto error = ((first - right).norm() / right.norm()).item<double>();
    if (!(error <= 0.05)) throw std::runtime_error("the gradient's error is " + to_text(error));
  };
  const auto peak_bytes = [=] {
    reset_peak_memory(device);
    step();
    step();  // The optimizer has its state by now.
    return memory_stats(device).peak;
  };
  return {.step = step, .check = check, .peak_bytes = peak_bytes};
}

Job attention_job(std::int64_t heads, std::int64_t rows, std::int64_t tokens, Device device) {
  Random random;
  const auto x = [&] { return uniform(random, {rows, heads, tokens, kHeadSize}); };
  const Inputs inputs = Inputs{{x(), x(), x()}, {x()}}.to(kBFloat16, device);
  const auto step = [=] {
    for (const Tensor& leaf : inputs.leaves) leaf.mutable_grad() = Tensor();
    attend(inputs.leaves[0], inputs.leaves[1], inputs.leaves[2]).backward(inputs.data[0]);
  };
  const auto reference = [](const Inputs& wide, std::int64_t row) {
    const auto part = [&](const Tensor& all) { return all.narrow(0, row, 1); };
    attend(part(wide.leaves[0]), part(wide.leaves[1]), part(wide.leaves[2]))
        .backward(part(wide.data[0]));
  };
  return device_job(inputs, step, reference, rows);
}

}  // namespace

Job gpu_step_job(const Arguments& arguments, const Place& place) {
  const std::string& work = arguments.text("work");
  const std::int64_t width = arguments.number("width"), tokens = arguments.number("tokens");
  const std::int64_t batch = arguments.number("batch"), window = arguments.number("window");
  if (work == "attention") return attention_job(width / kHeadSize, batch, tokens, place.device());

  const Loss loss = work == "lora" ? lora_loss : gpt2_loss;
  const Inputs inputs = (work == "lora" ? lora_inputs : gpt2_inputs)(width, window * batch, tokens)
                            .to(kBFloat16, place.device());
  // With a rate of 0 it does all its work, and the check holds after any number of steps.
  const auto optimizer = std::make_shared<optim::AdamW>(inputs.leaves, optim::AdamWOptions(0));
  const auto acc =
      std::make_shared<Accumulator>(inputs.leaves, AccumulatorOptions{.steps = window});
  const Tensor ids = inputs.data[0].narrow(0, 0, batch).clone();
  std::shared_ptr<CapturedMicroBatch> replay;
  if (work == "gpt2-captured") {
    replay = std::make_shared<CapturedMicroBatch>(acc->capture([=] { return loss(inputs, ids); }));
  }
  const auto step = [=] {
    for (std::int64_t i = 0; i < window; ++i) {
      ids.copy_(inputs.data[0].narrow(0, i * batch, batch));
      if (replay ? (*replay)() : acc->backward(loss(inputs, ids))) optimizer->step();
    }
  };
  const auto reference = [=](const Inputs& wide, std::int64_t row) {
    (loss(wide, wide.data[0].narrow(0, row, 1)) / (window * batch)).backward();
  };
  return device_job(inputs, step, reference, window * batch);
}

}  // namespace worker
