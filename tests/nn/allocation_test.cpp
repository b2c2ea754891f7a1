// A warm training step leaves the system's allocator alone.
#include "bench/worker/memory_probe.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

TEST(WarmStep, ClipsStepsAndClearsManyParametersWithoutAllocating) {
  nn::Sequential model;
  for (int i = 0; i < 100; ++i) model->push_back(nn::Linear(3, 3));
  const std::vector<Tensor> parameters = model->parameters();
  for (const Tensor& parameter : parameters) parameter.mutable_grad() = ones_like(parameter);
  optim::SGD sgd(parameters, optim::SGDOptions(0.1).momentum(0.9));
  optim::AdamW adam(parameters);

  const std::function<void()> step = [&] {
    for (const Tensor& parameter : parameters) parameter.grad().fill_(1);
    nn::utils::clip_grad_norm_(parameters, 0.5);
    sgd.step();
    adam.step();
    adam.zero_grad(false);
    model->zero_grad(false);
  };
  EXPECT_GT(worker::count_allocations(step), 0);
  EXPECT_EQ(worker::count_allocations(step), 0);
}

}  // namespace
}  // namespace accrue::test
