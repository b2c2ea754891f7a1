// The training loop.
#include "examples/gpt2/training.h"

#include <accrue/train.h>

#include <algorithm>
#include <stdexcept>
#include <string>

namespace gpt2 {

using accrue::Tensor;

Tensor mean_loss(const Model& model, const Batch& batch) {
  return accrue::nn::functional::cross_entropy(model->forward(batch.inputs).flatten(0, 1),
                                               batch.targets.flatten());
}

void train(const Model& model, std::span<const Sequence> sequences, const Settings& settings,
           const std::function<void(const Step&)>& report) {
  const std::vector<Tensor> parameters = model->parameters();
  const accrue::Device device = parameters[0].device();
  accrue::optim::AdamW optimizer(parameters, accrue::optim::AdamWOptions(settings.learning_rate));
  accrue::Accumulator accumulator(parameters,
                                  {.steps = settings.window, .max_norm = settings.max_norm});

  // Summed on the device, so that the host waits once for a window and not for each micro-batch.
  const Tensor loss_sum = accrue::zeros({}, parameters[0].options().dtype(accrue::kFloat64));
  int64_t tokens = 0;
  std::span<const Sequence> rest = sequences;
  while (settings.steps ? accumulator.windows() < *settings.steps : !rest.empty()) {
    if (rest.empty()) rest = sequences;
    const int64_t rows = std::min(settings.micro_batch_size, std::ssize(rest));
    const Batch batch = make_batch(rest.first(rows), device);
    rest = rest.subspan(rows);

    const Tensor loss = mean_loss(model, batch);
    loss_sum.add_(loss.detach(), batch.tokens);
    tokens += batch.tokens;
    if (accumulator.backward(loss, static_cast<double>(batch.tokens)) ||
        (rest.empty() && accumulator.flush())) {
      optimizer.step();
      report({accumulator.windows(), tokens, loss_sum.item<double>() / static_cast<double>(tokens),
              accumulator.grad_norm().value_or(0)});
      loss_sum.zero_();
      tokens = 0;
    } else if (accumulator.skipped() > 0) {
      throw std::runtime_error("the gradient is not finite at step " +
                               std::to_string(accumulator.windows()) + ". Lower --learning-rate.");
    }
  }
}

}  // namespace gpt2
