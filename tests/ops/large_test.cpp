// Sizes and offsets beyond 32 bits, and work that is large enough to be split among threads.
#include <cstdint>
#include <cstring>
#include <vector>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;
using Large = DeviceTest;

constexpr std::int64_t kTwoTo31 = std::int64_t{1} << 31;

TEST_F(Large, ViewsCountPast32Bits) {
  const Tensor wide = constant({1, 2}).expand({kTwoTo31, 4 * kTwoTo31 / 1024, 2});
  EXPECT_EQ(wide.numel(), std::int64_t{1} << 55);
  const Tensor flat = wide.flatten(0, 1);
  EXPECT_THAT(flat.sizes(), ElementsAre(std::int64_t{1} << 54, 2));
  EXPECT_THAT(flat[kTwoTo31 * 4 + 1], Holds({1, 2}));
  EXPECT_EQ(flat.slice(0, kTwoTo31, {}, kTwoTo31 * 2).size(0), 1 << 22);
  EXPECT_EQ(flat.chunk(3)[2].size(0), 6004799503160660);
}

TEST_F(Large, EmptyTensorsMayHaveVastSizes) {
  const Tensor nothing = zeros({0, kTwoTo31, kTwoTo31}, options());
  EXPECT_THAT((nothing + 1).softmax(1).sizes(), ElementsAre(0, kTwoTo31, kTwoTo31));
  const Tensor half = nothing.narrow(2, 0, kTwoTo31 / 2);
  EXPECT_THAT(cat({half, half}, 2).sizes(), ElementsAre(0, kTwoTo31, kTwoTo31));
  EXPECT_THAT(nothing.sum(), Holds(0));
}

TEST_F(Large, HugeStridesReachTheirElements) {
  const Tensor memory = empty({kTwoTo31 + 2}, options(kBFloat16));
  const Tensor ends = memory.slice(0, 1, {}, kTwoTo31);
  ends.copy_(constant({1, 2})).mul_(3);
  EXPECT_THAT(memory[kTwoTo31 + 1], Holds(6));
  EXPECT_EQ(memory[-1].storage_offset(), kTwoTo31 + 1);
  EXPECT_THAT(ends.sum(), Holds(9));
  EXPECT_THAT(ends.argmax(), Holds(1));
  EXPECT_THAT(matmul(ends, ends), Holds(45));
  EXPECT_THAT(memory.index_select(0, indices({kTwoTo31 + 1, 1})), Holds({6, 3}));
  EXPECT_THAT(nll_loss(memory, indices(kTwoTo31 + 1)), Holds(-6));
}

TEST_F(Large, HugeTensorIsProcessedToItsEnd) {
  const Tensor x = ones({kTwoTo31 + 5}, options(kUInt8));
  x.add_(x);
  x[kTwoTo31 + 3] = 7;
  EXPECT_THAT(x.index_select(0, indices({0L, kTwoTo31 - 1, kTwoTo31, kTwoTo31 + 4})), IsAll(2));
  EXPECT_EQ(x.sum().item<std::int64_t>(), 2 * x.numel() + 5);
  EXPECT_EQ(x.argmax().item<std::int64_t>(), kTwoTo31 + 3);
}

TEST_F(Large, LongSumsStayAccurate) {
  const Tensor tenths = constant(0.1).expand({1 << 22});
  const double exact = double{0.1F} * (1 << 22);
  EXPECT_THAT(tenths.sum(), Holds(exact, 1e-5));
  EXPECT_THAT(tenths.contiguous().sum(), Holds(exact, 1e-5));
  EXPECT_THAT(tenths.contiguous().view({-1, 4}).sum(0), IsAll(exact / 4, 1e-5));
}

/// Results and gradients of every kind of kernel, from a fixed seed.
std::vector<Tensor> workload(TensorOptions options) {
  manual_seed(5);
  const Tensor x = randn({515, 261}, options).requires_grad_();
  const Tensor weight = rand({261, 261}, options).requires_grad_();
  const Tensor labels = randint(261, {515}, options.dtype(kInt64));
  const Tensor hidden =
      layer_norm(gelu(x) + embedding(weight, labels), {261}, weight[0], weight[1]);
  const Tensor logits = linear(dropout(hidden, 0.1, true), weight, weight[2]) / 16;
  const Tensor loss = cross_entropy_loss(logits, labels) + (x.softmax(0) * x).mean();
  loss.backward();
  return {loss,     logits,   x.grad(),  weight.grad(), x.sum(),      x.sum(0),
          x.sum(1), x.norm(), x.norm(3), x.argmax(0),   x.t().mean(), x.max()};
}

TEST_F(Large, BitsDoNotDependOnTheThreadCount) {
  const int before = get_num_threads();
  for (const ScalarType type : {kFloat32, kFloat64, kBFloat16}) {
    set_num_threads(1);
    const std::vector<Tensor> expected = workload(options(type));
    for (const int threads : {2, 5}) {
      set_num_threads(threads);
      const std::vector<Tensor> actual = workload(options(type));
      for (std::size_t i = 0; i < expected.size(); ++i) {
        const Tensor a = actual[i].cpu().contiguous();
        const Tensor b = expected[i].cpu().contiguous();
        EXPECT_EQ(std::memcmp(a.data_ptr(), b.data_ptr(), a.nbytes()), 0)
            << "result " << i << " in " << type << " on " << threads << " threads";
      }
    }
  }
  set_num_threads(before);
}

// Beyond the caches, the loop may visit the elements in another order.
TEST_F(Large, SumOfMillionsOfElementsReachesEachOnce) {
  const std::int64_t count = (1 << 22) + 40'001;
  const Tensor sum = arange(count, options(kFloat32));
  sum.add_(arange(count, options(kFloat32)), 2).add_(3);
  EXPECT_TRUE(equal(sum.to(kInt64), arange(3, 3 * count + 3, 3, options(kInt64))));
}

}  // namespace
}  // namespace accrue::test
