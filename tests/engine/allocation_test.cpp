// A warm step never calls the system's allocator. This program replaces the allocator's entry
// points to count the calls, so it is apart from the other tests.
#include <accrue/accrue.h>
#include <gtest/gtest.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <functional>
#include <vector>

#include "runtime/device/caching_allocator.h"

namespace {
std::atomic<long> calls = 0;
}

#if defined(__GLIBC__) && !defined(ACCRUE_SANITIZED)
constexpr bool kCounts = true;

extern "C" {
void* __libc_malloc(std::size_t bytes);
void* __libc_calloc(std::size_t count, std::size_t bytes);
void* __libc_realloc(void* block, std::size_t bytes);
void* __libc_memalign(std::size_t alignment, std::size_t bytes);

void* malloc(std::size_t bytes) noexcept { return ++calls, __libc_malloc(bytes); }
void* calloc(std::size_t count, std::size_t bytes) noexcept {
  return ++calls, __libc_calloc(count, bytes);
}
void* realloc(void* block, std::size_t bytes) noexcept {
  return ++calls, __libc_realloc(block, bytes);
}
void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  return ++calls, __libc_memalign(alignment, bytes);
}
void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return memalign(alignment, bytes);
}
int posix_memalign(void** block, std::size_t alignment, std::size_t bytes) noexcept {
  *block = memalign(alignment, bytes);
  return *block ? 0 : ENOMEM;
}
}
#else
constexpr bool kCounts = false;
#endif

namespace accrue::test {
namespace {

class AllocationTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!kCounts) GTEST_SKIP() << "counting needs glibc's allocator, which sanitizers replace";
    // On a busy machine a worker may first run, and so first allocate, at any step.
    set_num_threads(1);
  }

  static long calls_when_warm(const std::function<void()>& step) {
    for (int i = 0; i < 5; ++i) step();
    const long start = calls;
    for (int i = 0; i < 10; ++i) step();
    return calls - start;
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

}  // namespace
}  // namespace accrue::test
