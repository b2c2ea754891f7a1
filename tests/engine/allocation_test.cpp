// A warm step never calls the system's allocator. This program replaces the allocator's entry
// points to count the calls, so it is apart from the other tests.
#include <accrue/accrue.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <functional>
#include <vector>

#include "bench/worker/memory_probe.h"
#include "runtime/device/caching_allocator.h"

namespace accrue::test {
namespace {

class AllocationTest : public ::testing::Test {
 protected:
  void SetUp() override {
    // On a busy machine a worker may first run, and so first allocate, at any step.
    set_num_threads(1);
  }

  static long calls_when_warm(const std::function<void()>& step) {
    for (int i = 0; i < 5; ++i) step();
    return worker::count_allocations([&] {
      for (int i = 0; i < 10; ++i) step();
    });
  }

  /// Each step accumulates over four micro-batches.
  template <class Optimizer>
  static long calls_in_training(std::int64_t batch) {
    nn::Sequential model(nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(),
                         nn::Linear(128, 10));
    Optimizer optimizer(model->parameters(), 1e-3);
    const Tensor images = rand({4 * batch, 784});
    const Tensor labels = randint(10, {4 * batch});
    return calls_when_warm([&] {
      optimizer.zero_grad();
      for (std::int64_t first = 0; first < 4 * batch; first += batch) {
        const Tensor logits = model->forward(images.narrow(0, first, batch));
        (nn::functional::cross_entropy(logits, labels.narrow(0, first, batch)) / 4).backward();
      }
      optimizer.step();
    });
  }
};

TEST_F(AllocationTest, CounterSeesPlainAndTensorAllocations) {
  std::vector<int> list;
  EXPECT_EQ(calls_when_warm([&] { list = std::vector<int>(100); }), 10);
  std::vector<Tensor> live;
  live.reserve(15);
  empty_cache(kCPU);
  EXPECT_GE(calls_when_warm([&] { live.push_back(empty({10'000})); }), 10);
}

TEST_F(AllocationTest, NoneInAChainOfTinyOperations) {
  const Tensor w = ones({4}, requires_grad());
  for (const int length : {10, 5000}) {
    const auto step = [&] {
      Tensor y = w;
      for (int i = 0; i < length; ++i) y = (y * w + 1).tanh();
      y.sum().backward();
    };
    EXPECT_EQ(calls_when_warm(step), 0) << length;
  }
}

TEST_F(AllocationTest, NoneWithViewsAndChangesInPlace) {
  const Tensor w = ones({4, 4}, requires_grad());
  const auto step = [&] {
    const Tensor base = w.t() * 2;
    base[1].mul_(w[0]);
    base.relu_().mean().backward();
  };
  EXPECT_EQ(calls_when_warm(step), 0);
}

TEST_F(AllocationTest, NoneInAnEmbeddingWithATiedOutputLayer) {
  const Tensor table = randn({1000, 64}, requires_grad());
  const Tensor tokens = randint(1000, {32});
  const auto step = [&] {
    cross_entropy_loss(linear(embedding(table, tokens), table), tokens).backward();
  };
  EXPECT_EQ(calls_when_warm(step), 0);
}

// The simulator allocates for every tensor, so this goes to the cache directly.
TEST_F(AllocationTest, NoneInADevicesCacheThatSplitsJoinsAndDefers) {
  const sim::Machine machine;
  Device device(kSim, 0);
  detail::CachingAllocator& cache = detail::Platform::of("test", device).allocator(0);
  const Stream home = current_stream(device), other(device);
  const auto step = [&] {
    void* blocks[8] = {};
    for (std::size_t i = 0; i < 8; ++i) blocks[i] = cache.allocate("test", 32'768, home);
    for (const int i : {1, 5, 0, 7, 3, 2, 6}) cache.free(blocks[i], {});
    cache.free(blocks[4], {detail::Keep{other, true}});
    cache.free(cache.allocate("test", 262'144, home), {});
  };
  EXPECT_EQ(calls_when_warm(step), 0);
}

TEST_F(AllocationTest, NoneInTrainingWithSgd) { EXPECT_EQ(calls_in_training<optim::SGD>(8), 0); }

TEST_F(AllocationTest, NoneInTrainingWithAdam) { EXPECT_EQ(calls_in_training<optim::Adam>(64), 0); }

TEST_F(AllocationTest, NoneInClippingSteppingAndClearingManyParameters) {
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
