// The runs that wrote the files in data/. Neither they nor the files may change.
#pragma once

#include <accrue/accrue.h>
#include <accrue/checkpoint.h>

namespace accrue::test {

struct FrozenRun : nn::Module {
  explicit FrozenRun(bool adam) : sparse(!adam) {
    register_parameter("tied", w);
    if (adam) {
      optimizer =
          std::make_unique<optim::Adam>(parameters(), optim::AdamOptions(0.25).amsgrad(true));
    } else {
      optimizer = std::make_unique<optim::SGD>(parameters(), optim::SGDOptions(0.25).momentum(0.5));
    }
  }

  /// The files were saved at 5. Micro-batch k gives `w`, and row 1 of `table`, the gradient k + 1.
  void advance_to(std::int64_t total) {
    for (; batch < total; ++batch) {
      const Tensor row = embedding(table, tensor({1}, kInt64), -1, false, sparse);
      seen += 1;
      if (accumulator.backward((w.to(kFloat32).sum() + row.sum()) * (batch + 1))) optimizer->step();
    }
  }

  TrainingState state() { return {this, optimizer.get(), &accumulator, {{"batch", batch}}}; }

  bool sparse;
  Tensor w = register_parameter("w", tensor({1, 2}, kBFloat16));
  Tensor table = register_parameter("table", zeros({2, 1}));
  Tensor unused = register_parameter("unused", ones({}, kFloat64));
  Tensor seen = register_buffer("seen", zeros({}, kInt64));
  std::unique_ptr<optim::Optimizer> optimizer;
  Accumulator accumulator{parameters(),
                          {.steps = 3,
                           .precision = sparse ? Precision::Float32 : Precision::Kahan,
                           .max_norm = 100,
                           .loss_scaling = LossScaling{.initial = 4, .growth_interval = 1}}};
  std::int64_t batch = 0;
};

/// For version 2: a split-invariant window, with every kind of use and rows that wait.
struct FrozenInvariantRun : nn::Module {
  /// The file was saved after one window of `add(1)`, `set_steps(3)`, and `add(33)` and `add(2)`.
  /// Each sample gives each row of the table the gradient (0.125, 0.25), and row 1 that 81 times.
  bool add(std::int64_t samples) {
    const Tensor ids = ones({samples}, kInt64);
    return accumulator.backward_sum(linear(embedding(table, ids), table, bias).sum(),
                                    static_cast<double>(samples));
  }

  TrainingState state() { return {this, nullptr, &accumulator}; }

  Tensor table =
      register_parameter("table", tensor({0.125, 0.25}).expand({80, 2}).clone().contiguous());
  Tensor bias = register_parameter("bias", zeros({80}));
  Accumulator accumulator{parameters(), {.split_invariant = true}};
};

}  // namespace accrue::test
