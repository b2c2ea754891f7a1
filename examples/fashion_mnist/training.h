// Trains a classifier, summing each optimizer step's gradient over several micro-batches.
#pragma once

#include <accrue/accrue.h>

#include <cstdio>
#include <limits>

#include <csignal>
#include <optional>
#include <string>
#include "examples/fashion_mnist/dataset.h"

namespace fashion_mnist {

enum class Model { Mlp, Conv };

struct Settings {
  Model model = Model::Mlp;
  int micro_batch_size = 32;
  int micro_batches = 4;
  int epochs = 5;
  int64_t max_steps = std::numeric_limits<int64_t>::max();
  double learning_rate = 2e-3;
  int64_t seed = 0;
  accrue::Device device = accrue::kCPU;
  std::string checkpoint = "fashion-mnist.safetensors";
};

accrue::nn::Sequential make_model(Model kind = Model::Mlp);

// Runs the samples that `window` lists, at most `micro_batch_size` at a time, and leaves the
// gradient of their mean loss in the parameters. Returns that loss, or nothing if the gradient is
// not finite.
std::optional<double> accumulate_gradients(accrue::nn::Sequential& model,
                                           accrue::Accumulator& accumulator, const Samples& samples,
                                           const accrue::Tensor& window, int64_t micro_batch_size);

// Trains a model, reporting to `out`, and returns its test accuracy in percent. Once `stop` is set,
// it saves a checkpoint and returns nothing; the next call goes on from there.
std::optional<double> train(const Dataset& on_host, const Settings& settings, std::FILE* out,
                            const volatile std::sig_atomic_t& stop);

}  // namespace fashion_mnist
