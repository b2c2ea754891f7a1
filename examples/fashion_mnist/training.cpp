// The training loop.
#include "examples/fashion_mnist/training.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include <filesystem>
#include <sstream>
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

std::string describe(const Settings& settings, int64_t steps) {
  std::ostringstream text;
  text << steps << " steps of " << settings.micro_batches << " x " << settings.micro_batch_size
       << " samples at rate " << settings.learning_rate << " with seed " << settings.seed;
  return text.str();
}

nn::Sequential make_convolutional_model() {
  nn::Sequential model;
  model->push_back(nn::Unflatten(nn::UnflattenOptions(1, {1, kSide, kSide})));
  int64_t channels = 1;
  for (const int64_t filters : {16, 32}) {
    model->push_back(nn::Conv2d(nn::Conv2dOptions(channels, filters, 3).padding(1)));
    // After pooling, ReLU gives the same result and has a quarter of the work.
    model->push_back(nn::MaxPool2d(2));
    model->push_back(nn::ReLU());
    channels = filters;
  }
  model->push_back(nn::Flatten());
  model->push_back(nn::Linear(channels * kPixels / 16, 128));
  model->push_back(nn::ReLU());
  model->push_back(nn::Linear(128, kClasses));
  return model;
}

}  // namespace

nn::Sequential make_model(Model kind) {
  if (kind == Model::Conv) return make_convolutional_model();
  nn::Sequential model;
  model->push_back(nn::Linear(kPixels, 256));
  model->push_back(nn::ReLU());
  model->push_back(nn::Linear(256, 128));
  model->push_back(nn::ReLU());
  model->push_back(nn::Linear(128, kClasses));
  return model;
}

std::optional<double> accumulate_gradients(nn::Sequential& model, accrue::Accumulator& accumulator,
                                           const Samples& samples, const Tensor& window,
                                           int64_t micro_batch_size) {
  // Summed on the device, so that the host waits once for the window and not for each micro-batch.
  const Tensor total = accrue::zeros({}, window.options().dtype(accrue::kFloat64));
  bool complete = false;
  for (const Tensor& rows : window.split(micro_batch_size)) {
    const Tensor logits = model->forward(normalize(samples.images.index_select(0, rows)));
    const Tensor loss = nn::functional::cross_entropy(logits, samples.labels.index_select(0, rows));
    complete = accumulator.backward(loss, static_cast<double>(rows.numel()));
    total.add_(loss.detach(), rows.numel());
  }
  if (!complete && !accumulator.flush()) return std::nullopt;
  return total.item<double>() / static_cast<double>(window.numel());
}

std::optional<double> train(const Dataset& on_host, const Settings& settings, std::FILE* out,
                            const volatile std::sig_atomic_t& stop) {
  const auto moved = [&](const Samples& samples) -> Samples {
    return {samples.images.to(settings.device), samples.labels.to(settings.device)};
  };
  const Dataset data{moved(on_host.train), moved(on_host.test)};
  accrue::manual_seed(settings.seed);
  nn::Sequential model = make_model(settings.model);
  model->to(settings.device);
  accrue::optim::AdamW optimizer(model->parameters(),
                                 accrue::optim::AdamWOptions(settings.learning_rate));

  const int64_t count = data.train.count();
  const int64_t window_size = int64_t{settings.micro_batch_size} * settings.micro_batches;
  const int64_t steps_per_epoch = divide_up(count, window_size);
  const int64_t steps = std::min(settings.max_steps, steps_per_epoch * settings.epochs);
  const auto epochs = static_cast<int>(divide_up(steps, steps_per_epoch));

  accrue::Accumulator accumulator(model->parameters(), {.steps = settings.micro_batches});
  int64_t step = 0;
  std::string plan = describe(settings, steps);
  const accrue::TrainingState state{
      model.get(), &optimizer, &accumulator, {{"step", step}, {"plan", plan}}};
  const bool resumes = std::filesystem::exists(settings.checkpoint);
  if (resumes) {
    accrue::load_checkpoint(settings.checkpoint, state);
    if (plan != describe(settings, steps) || step < 0 || step >= steps) {
      throw std::runtime_error(settings.checkpoint + " is from a run of " + plan +
                               ". Use the same flags, delete it, or pass another --checkpoint.");
    }
    std::fprintf(out, "resuming after step %lld\n", static_cast<long long>(step));
  }

  int64_t samples_done = 0;
  double seconds = 0;
  double test_accuracy = 0;
  for (auto epoch = static_cast<int>(step / steps_per_epoch); epoch < epochs; ++epoch) {
    // A seed for each epoch, so that a resumed run can find the same order.
    accrue::manual_seed(static_cast<uint64_t>(settings.seed) + 1 + epoch);
    const int64_t first_step = epoch * steps_per_epoch;
    const Tensor order = accrue::randperm(count, data.train.labels.options())
                             .slice(0, (step - first_step) * window_size,
                                    std::min(steps_per_epoch, steps - first_step) * window_size);
    Progress progress(out, epoch + 1, epochs, order.numel());
    for (const Tensor& window : order.split(window_size)) {
      if (stop != 0) {
        accrue::save_checkpoint(settings.checkpoint, state);
        std::fprintf(out, "\nsaved %s after step %lld; run the same command to go on\n",
                     settings.checkpoint.c_str(), static_cast<long long>(step));
        return std::nullopt;
      }
      const double remaining = static_cast<double>(steps - step++) / static_cast<double>(steps);
      optimizer.param_groups()[0].options().set_lr(settings.learning_rate * remaining);
      const std::optional<double> loss =
          accumulate_gradients(model, accumulator, data.train, window, settings.micro_batch_size);
      if (!loss || !std::isfinite(*loss)) {
        throw std::runtime_error("the loss or its gradient is not finite at step " +
                                 std::to_string(step) + ". Lower --learning-rate.");
      }
      optimizer.step();
      progress.advance(window.numel(), *loss);
    }
    test_accuracy = accuracy(model, data.test);
    progress.finish(test_accuracy);
    samples_done += progress.samples_done();
    seconds += progress.seconds();
  }
  if (resumes) std::filesystem::remove(settings.checkpoint);
  std::fprintf(out, "test accuracy %.2f%% after %lld steps in %.1f s, %.0f samples/s\n",
               test_accuracy, static_cast<long long>(steps), seconds,
               static_cast<double>(samples_done) / seconds);
  return test_accuracy;
}

}  // namespace fashion_mnist
