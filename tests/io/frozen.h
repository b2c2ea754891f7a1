// The run that wrote the files in data/. Neither it nor they may change.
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

}  // namespace accrue::test
