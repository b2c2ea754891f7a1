// The training loop.
#include "examples/fashion_mnist/training.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "examples/fashion_mnist/progress.h"

namespace fashion_mnist {
namespace {

namespace nn = accrue::nn;
using accrue::Tensor;

// Of the training set's pixels, which run from 0 to 255.
constexpr double kPixelMean = 73;
constexpr double kPixelDeviation = 90;

Tensor normalize(const Tensor& images) {
  return images.to(accrue::kFloat32).sub_(kPixelMean).mul_(1 / kPixelDeviation);
}

double accuracy(nn::Sequential& model, const Samples& samples) {
  const accrue::NoGradGuard no_grad;
  constexpr int64_t kBatch = 500;
  int64_t right = 0;
  for (int64_t i = 0; i < samples.count(); i += kBatch) {
    const Tensor logits = model->forward(normalize(samples.images.slice(0, i, i + kBatch)));
    right += (logits.argmax(1) == samples.labels.slice(0, i, i + kBatch)).sum().item<int64_t>();
  }
  return 100 * static_cast<double>(right) / static_cast<double>(samples.count());
}

int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace

nn::Sequential make_model() {
  nn::Sequential model;
  model->push_back(nn::Linear(kPixels, 256));
  model->push_back(nn::ReLU());
  model->push_back(nn::Linear(256, 128));
  model->push_back(nn::ReLU());
  model->push_back(nn::Linear(128, kClasses));
  return model;
}

double accumulate_gradients(nn::Sequential& model, const Samples& samples, const Tensor& window,
                            int64_t micro_batch_size) {
  // Summed on the device, so that the host waits once for the window and not for each micro-batch.
  const Tensor window_loss = accrue::zeros({}, window.options().dtype(accrue::kFloat64));
  for (const Tensor& rows : window.split(micro_batch_size)) {
    const Tensor logits = model->forward(normalize(samples.images.index_select(0, rows)));
    // Dividing by the number of micro-batches instead would overweight a short last one.
    const double share = static_cast<double>(rows.numel()) / static_cast<double>(window.numel());
    const Tensor loss =
        nn::functional::cross_entropy(logits, samples.labels.index_select(0, rows)) * share;
    loss.backward();
    window_loss.add_(loss.detach());
  }
  return window_loss.item<double>();
}

double train(const Dataset& on_host, const Settings& settings, std::FILE* out) {
  const auto moved = [&](const Samples& samples) -> Samples {
    return {samples.images.to(settings.device), samples.labels.to(settings.device)};
  };
  const Dataset data{moved(on_host.train), moved(on_host.test)};
  accrue::manual_seed(settings.seed);
  nn::Sequential model = make_model();
  model->to(settings.device);
  accrue::optim::AdamW optimizer(model->parameters(),
                                 accrue::optim::AdamWOptions(settings.learning_rate));

  const int64_t count = data.train.count();
  const int64_t window_size = int64_t{settings.micro_batch_size} * settings.micro_batches;
  const int64_t steps_per_epoch = divide_up(count, window_size);
  const int64_t steps = std::min(settings.max_steps, steps_per_epoch * settings.epochs);
  const auto epochs = static_cast<int>(divide_up(steps, steps_per_epoch));

  int64_t step = 0;
  int64_t samples_done = 0;
  double seconds = 0;
  double test_accuracy = 0;
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    const int64_t epoch_steps = std::min(steps_per_epoch, steps - step);
    const Tensor order =
        accrue::randperm(count, data.train.labels.options()).slice(0, 0, epoch_steps * window_size);
    Progress progress(out, epoch, epochs, order.numel());
    for (const Tensor& window : order.split(window_size)) {
      const double remaining = static_cast<double>(steps - step) / static_cast<double>(steps);
      optimizer.param_groups()[0].options().set_lr(settings.learning_rate * remaining);
      optimizer.zero_grad();
      const double loss =
          accumulate_gradients(model, data.train, window, settings.micro_batch_size);
      ++step;
      if (!std::isfinite(loss)) {
        throw std::runtime_error("the loss is not finite at step " + std::to_string(step) +
                                 ". Lower --learning-rate.");
      }
      optimizer.step();
      progress.advance(window.numel(), loss);
    }
    test_accuracy = accuracy(model, data.test);
    progress.finish(test_accuracy);
    samples_done += progress.samples_done();
    seconds += progress.seconds();
  }
  std::fprintf(out, "test accuracy %.2f%% after %lld steps in %.1f s, %.0f samples/s\n",
               test_accuracy, static_cast<long long>(steps), seconds,
               static_cast<double>(samples_done) / seconds);
  return test_accuracy;
}

}  // namespace fashion_mnist
