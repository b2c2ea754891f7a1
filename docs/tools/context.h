// What the manual's fragments take for granted. Those of docs/<name>.md see `<name>_page`.
#pragma once

#include <accrue/accrue.h>
#include <accrue/data.h>
#include <accrue/mpi.h>
#include <accrue/nccl.h>
#include <accrue/serialize.h>

#include <filesystem>
#include <fstream>
#include <iostream>

using namespace accrue;

namespace accumulation_page {
struct Batch {
  Tensor x, y;
  double tokens;
};
extern nn::Linear model;
extern optim::SGD optimizer;
extern std::vector<Batch> batches, part;
extern std::vector<std::int64_t> tokens;
extern Batch whole_batch;
extern Tensor x, y;
Tensor loss_of(const Batch& batch);
}  // namespace accumulation_page

namespace checkpoints_page {
extern nn::Linear model;
extern optim::SGD optimizer;
extern Accumulator accumulator;
extern std::string path;
extern std::int64_t batches;
extern Tensor weight;
Tensor loss_of(std::int64_t batch);
double tokens_of(std::int64_t batch);
}  // namespace checkpoints_page

namespace compat_page {
Tensor my_program();
}

namespace cuda_page {
extern nn::Linear model;
extern void *my_stream, *my_device_memory;
}  // namespace cuda_page

namespace data_page {
extern nn::Sequential model;
extern optim::SGD optimizer;
extern data::datasets::MNIST dataset;
extern std::size_t ranks, rank;
}  // namespace data_page

namespace guide_embedding_page {
void my_log(std::string_view message);
}

namespace kernels_page {
extern float *sum, *weight_sum, *bias_sum;
extern const BFloat16 *grad, *weight_grad, *bias_grad;
extern std::int64_t count;
}  // namespace kernels_page

namespace saving_page {
extern nn::Linear model;
extern optim::SGD optimizer;
extern std::int64_t epoch;
}  // namespace saving_page

namespace split_invariance_page {
extern nn::Linear model;
extern optim::SGD optimizer;
extern Tensor x, y;
}  // namespace split_invariance_page

namespace streams_page {
extern Device device;
extern Tensor x, loss;
extern std::ofstream file;
Tensor f(const Tensor& input);
void run_my_training_step();
}  // namespace streams_page

namespace training_page {
extern std::vector<std::pair<Tensor, Tensor>> batches;
extern optim::AdamW optimizer;
extern std::vector<Tensor> biases;
extern Tensor weight, bias, flat;
extern Tensor x, y, kept;
extern double rate;
extern std::int64_t offset;
}  // namespace training_page
