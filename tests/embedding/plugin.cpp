// A plug-in as a user would write it, with no special flags.
#include "tests/embedding/plugin.h"

#include <accrue/accrue.h>
#include <accrue/data.h>

#include <optional>
#include <random>
#include <thread>

namespace {

using namespace accrue;

thread_local std::mt19937 own_numbers;  // Larger than the loader's spare static TLS.
std::optional<autograd::DetectAnomalyGuard> anomaly_mode;

/// 3, with a product large enough for a team of threads.
double gradient() {
  own_numbers();
  set_num_threads(2);
  const Tensor w = ones({256, 256}, requires_grad());
  (mm(full({256, 256}, 3.0 / 256, kCPU), w)).sum().backward();
  return w.grad()[255][255].item<double>();
}

/// Leaves something in each of the library's caches.
void train() {
  set_warning_handler([text = std::string(100, ' ')](std::string_view) {});
  nn::Sequential model(nn::Linear(64, 512), nn::ReLU(), nn::Linear(512, 64));
  model->to(kBFloat16);
  optim::AdamW optimizer(model->parameters());
  Accumulator accumulator(model->parameters(), {.steps = 2});
  const auto loader =
      data::make_data_loader(data::datasets::TensorDataset(randn({256, 64}, kBFloat16))
                                 .map(data::transforms::Stack<data::TensorExample>()),
                             data::DataLoaderOptions(64).workers(2));
  const autograd::Trace trace;
  for (const data::TensorExample& batch : *loader) {
    if (accumulator.backward(mse_loss(model(batch.data), batch.data))) optimizer.step();
  }
  std::thread(gradient).join();
  const sim::Machine machine;
  (ones({4}, device(kSim).requires_grad(true)) * 2).sum().backward();
}

/// It is destroyed by dlclose, or by exit.
struct LastWords {
  ~LastWords() {
    if (last_gradient) *last_gradient = gradient();
  }
  double* last_gradient = nullptr;
} last_words;

}  // namespace

extern "C" const accrue::test::Plugin plugin{
    .gradient = gradient,
    .train = train,
    .train_when_unloaded = [](double* result) { last_words.last_gradient = result; },
    .change_settings =
        [] {
          anomaly_mode.emplace();
          GradMode::set_enabled(false);
          manual_seed(99);
        },
    .draw = [] { return rand({}).item<double>(); },
    .backward_to_nan = [] { (zeros({}, requires_grad()).sqrt() * 0).backward(); },
    .add_bad_shapes = [] { ones({2}) + ones({3}); },
    .square = [](const Tensor& x) { return x * x; },
};
