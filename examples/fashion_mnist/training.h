// Trains a classifier, summing each optimizer step's gradient over several micro-batches.
#pragma once

#include <accrue/accrue.h>

#include <cstdio>
#include <limits>

#include "examples/fashion_mnist/dataset.h"

namespace fashion_mnist {

struct Settings {
  int micro_batch_size = 32;
  int micro_batches = 4;
  int epochs = 5;
  int64_t max_steps = std::numeric_limits<int64_t>::max();
  double learning_rate = 2e-3;
  int64_t seed = 0;
  accrue::Device device = accrue::kCPU;
};

accrue::nn::Sequential make_model();

// Adds to each parameter's grad() the gradient of the mean loss over the samples that `window`
// lists, running at most `micro_batch_size` of them at a time. Returns that loss.
double accumulate_gradients(accrue::nn::Sequential& model, const Samples& samples,
                            const accrue::Tensor& window, int64_t micro_batch_size);

// Trains a new model, reporting to `out`. Returns its test accuracy, in percent.
double train(const Dataset& on_host, const Settings& settings, std::FILE* out);

}  // namespace fashion_mnist
