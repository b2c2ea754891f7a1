// Whole training steps.
#include "bench/worker/random.h"
#include "bench/workloads/workloads.h"

namespace worker {

Job mlp_step(const Arguments& arguments,
             const std::function<Backward(const Tensors&)>& make_backward) {
  const Mlp mlp(arguments);
  std::vector<torch::nn::Linear> layers;
  Tensors parameters;
  for (std::size_t i = 1; i < mlp.widths.size(); ++i) {
    layers.emplace_back(mlp.widths[i - 1], mlp.widths[i]);
    for (const Tensor& parameter : {layers.back()->weight, layers.back()->bias}) {
      parameter.detach().copy_(tensor_of(mlp.parameters[parameters.size()], parameter.sizes()));
      parameters.push_back(parameter);
    }
  }
  const Tensors images =
      tensor_of(mlp.images, {Mlp::kSamples, mlp.widths[0]}).split(mlp.micro_batch);
  const Tensors labels = tensor_of(mlp.labels).split(mlp.micro_batch);
  std::shared_ptr<torch::optim::Optimizer> optimizer;
  if (mlp.adamw) {
    optimizer = std::make_shared<torch::optim::AdamW>(parameters, mlp.rate);
  } else {
    optimizer = std::make_shared<torch::optim::SGD>(parameters, mlp.rate);
  }
  const Backward by_hand = [](const Tensor& loss, double samples) {
    (loss * (samples / Mlp::kSamples)).backward();
  };

  const Step step = [=, backward = make_backward ? make_backward(parameters) : by_hand]() mutable {
    optimizer->zero_grad();
    for (std::size_t i = 0; i < images.size(); ++i) {
      Tensor y = layers[0](images[i]);
      for (std::size_t layer = 1; layer < layers.size(); ++layer) y = layers[layer](torch::relu(y));
      backward(torch::nn::functional::cross_entropy(y, labels[i]),
               static_cast<double>(labels[i].numel()));
    }
    optimizer->step();
  };
  return {step, [=] {
            step();
            step();
            Mlp::Arrays gradients, updated;
            for (const Tensor& parameter : parameters) {
              gradients.push_back(values_of(parameter.grad()));
              updated.push_back(values_of(parameter));
            }
            mlp.verify(gradients, updated);
          }};
}

Job embedding_step(const Arguments& arguments) {
  constexpr std::int64_t kBatches = 8, kTokens = 128;
  const std::int64_t rows = arguments.number("rows"), columns = arguments.number("columns");
  Random random;
  torch::nn::Embedding table(rows, columns);
  const std::vector<std::int64_t> indices = random.indices(kBatches * kTokens, rows);
  const std::vector<float> targets = random.floats(kTokens * columns);

  const Step step = [table, tokens = tensor_of(indices).split(kTokens),
                     target = tensor_of(targets, {kTokens, columns})]() mutable {
    table->zero_grad();
    for (const Tensor& batch : tokens) torch::mse_loss(table(batch), target).backward();
  };
  return {step, [=] {
            step();
            step();
            const float* weights = table->weight.data_ptr<float>();
            std::vector<double> expected(rows * columns);
            for (std::int64_t i = 0; i < kBatches * kTokens * columns; ++i) {
              const std::int64_t at = indices[i / columns] * columns + i % columns;
              expected[at] += 2 * (double{weights[at]} - targets[i % targets.size()]) /
                              static_cast<double>(targets.size());
            }
            require_close("the table's gradient", values_of(table->weight.grad()), expected, 1e-5);
          }};
}

}  // namespace worker
