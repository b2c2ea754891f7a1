// The float32 master copy of a half-precision parameter.
#include <thread>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

/// Just below 1, bfloat16 has a spacing of 16 such steps.
constexpr double kTinyStep = 0x1p-12;

class MasterCopyTest : public DeviceTest {
 protected:
  /// Steps with gradients of 1.
  static void steps(optim::Optimizer& optimizer, int count = 1) {
    for (const Tensor& each : optimizer.param_groups()[0].params()) {
      each.mutable_grad() = ones_like(each);
    }
    for (int i = 0; i < count; ++i) optimizer.step();
  }

  static void sparse_steps(optim::Optimizer& optimizer, const Tensor& table, const Tensor& rows,
                           int count = 1) {
    optimizer.zero_grad();
    embedding(table, rows, -1, false, true).sum().backward();
    for (int i = 0; i < count; ++i) optimizer.step();
  }

  static Tensor weight(IntArrayRef sizes) {
    return ones(sizes, options(kBFloat16)).requires_grad_();
  }
};

TEST_F(MasterCopyTest, TheStepsOfTwoOptimizersAddUp) {
  for (const ScalarType type : {kBFloat16, kFloat16}) {
    const Tensor w = leaf({1}, type);
    optim::SGD first({w}, 1e-3);
    optim::SGD second({w}, 1e-3);
    for (int round = 0; round < 250; ++round) {
      steps(first);
      steps(second);
    }
    EXPECT_THAT(w, IsAll(0.5));
  }
}

TEST_F(MasterCopyTest, DenseAndSparseStepsOfDifferentOptimizersAddUp) {
  const Tensor w = weight({2, 1});
  optim::SGD sgd({w}, kTinyStep);
  // A constant gradient moves Adam by its rate.
  optim::Adam adam({w}, 3 * kTinyStep);
  for (int round = 0; round < 64; ++round) {
    sparse_steps(sgd, w, indices({1}));
    steps(adam);
  }
  EXPECT_THAT(w, Holds({{1 - 192 * kTinyStep}, {1 - 256 * kTinyStep}}));
}

TEST_F(MasterCopyTest, ItLivesUntilTheLastOptimizerIsDestroyed) {
  const Tensor w = weight({4096});
  w.mutable_grad() = ones_like(w);
  const std::int64_t before = memory_stats(device()).in_use;
  auto first = std::make_unique<optim::SGD>(std::vector{w}, kTinyStep);
  steps(*first, 5);
  auto second = std::make_unique<optim::SGD>(std::vector{w}, kTinyStep);
  first.reset();
  steps(*second, 5);
  EXPECT_EQ(memory_stats(device()).in_use, before + 4096 * 4);
  second.reset();
  EXPECT_EQ(memory_stats(device()).in_use, before);
  EXPECT_THAT(w, IsAll(1 - 16 * kTinyStep));
}

TEST_F(MasterCopyTest, AnEditOrSetDataResetsOnlyTheElementsThatChanged) {
  for (const bool replaces : {false, true}) {
    const Tensor w = weight({2});
    optim::SGD first({w}, kTinyStep);
    optim::SGD second({w}, kTinyStep);
    steps(first, 5);
    const Tensor edited = constant({0.75, 1.0}, kBFloat16);
    if (replaces) {
      w.set_data(edited);
    } else {
      w.detach().copy_(edited);
    }
    steps(second, 3);
    steps(first, 2);
    EXPECT_THAT(w, Holds({0.75, 1 - 16 * kTinyStep}));
  }
}

TEST_F(MasterCopyTest, NewDataAtTheOldAddressIsNoticed) {
  const Tensor w = weight({1});
  optim::SGD sgd({w}, 0.25);
  w.set_data(empty_like(w).fill_(1));
  steps(sgd);
  // The second of these takes the first's place in the pool, and is written as often.
  w.set_data(empty_like(w));
  w.set_data(empty_like(w).fill_(0).fill_(4));
  steps(sgd);
  EXPECT_THAT(w, IsAll(3.75));
}

TEST_F(MasterCopyTest, ItFollowsConversionsWhicheverOptimizerStepsNext) {
  const Tensor w = ones({1}, kBFloat16).requires_grad_();
  optim::SGD first({w}, kTinyStep);
  optim::SGD second({w}, kTinyStep);
  steps(first, 5);
  w.set_data(w.detach().to(device(), kFloat16));  // Whose spacing is 2 steps.
  steps(second, 1);
  steps(first, 1);
  EXPECT_THAT(w, IsAll(1 - 2 * kTinyStep));
  w.set_data(w.detach().to(kFloat32));
  steps(second, 1);
  EXPECT_THAT(w, IsAll(1 - 3 * kTinyStep));
  w.set_data(ones({3}, options(kBFloat16)));
  steps(first, 7);
  EXPECT_THAT(w, IsAll(1));
  steps(second, 2);
  EXPECT_THAT(w, IsAll(1 - 16 * kTinyStep));
}

TEST_F(MasterCopyTest, TensorsWithTheSameElementsShareItUntilOneMoves) {
  const Tensor a = weight({2, 3});
  const Tensor b = weight({3, 2});
  b.set_data(a.t());
  optim::SGD first({a}, 3 * kTinyStep);
  optim::SGD second({b}, 3 * kTinyStep);
  optim::SGD both({a, b}, 3 * kTinyStep);
  for (int round = 0; round < 16; ++round) {
    for (optim::SGD* each : {&first, &second, &both}) steps(*each);
  }
  EXPECT_THAT(a, IsAll(1 - 192 * kTinyStep));
  b.set_data(b.detach().clone());
  steps(second, 2);
  steps(first, 2);
  EXPECT_THAT(a, IsAll(1 - 192 * kTinyStep));
}

TEST_F(MasterCopyTest, ParametersThatOverlapInPartAreEachSteppedInAnyGroup) {
  const Tensor memory = ones({3}, options(kBFloat16));
  const Tensor front = memory.narrow(0, 0, 2).detach().requires_grad_();
  const Tensor back = memory.narrow(0, 1, 2).detach().requires_grad_();
  optim::SGD sgd({optim::OptimizerParamGroup({front}), optim::OptimizerParamGroup({back})}, 0.125);
  (front + back).sum().backward();
  sgd.step();
  sgd.step();
  EXPECT_THAT(memory, Holds({0.75, 0.5, 0.75}));
}

TEST_F(MasterCopyTest, ASparseStepGivesTheBitsOfADenseOneAfterAnyEdit) {
  for (const ScalarType type : {kBFloat16, kFloat16}) {
    const Tensor dense = random_leaf({3, 6}, type).detach().t().detach().requires_grad_();
    const Tensor sparse = dense.detach().clone().requires_grad_();
    optim::SGD sgd({dense, sparse}, kTinyStep);
    for (int round = 0; round < 60; ++round) {
      const Tensor rows = randperm(6, options(kInt64)).narrow(0, 0, 3);
      sgd.zero_grad();
      (embedding(dense, rows) + embedding(sparse, rows, -1, false, true)).sum().backward();
      sgd.step();
      if (round % 7 != 0) continue;
      for (const Tensor& each : {dense, sparse}) each.detach()[round % 6].mul_(0.25);
    }
    EXPECT_THAT(sparse, IsCloseTo(dense, 0));
  }
}

TEST_F(MasterCopyTest, ASparseStepSumsRepeatedRowsAndTakesAnEmptyGradient) {
  const Tensor table = weight({3, 1});
  optim::SGD sgd({table}, kTinyStep);
  sparse_steps(sgd, table, indices({2, 0, 2, 2, 2}), 4);
  sgd.zero_grad(false);
  sgd.step();
  EXPECT_THAT(table, Holds({{1.0}, {1.0}, {1 - 16 * kTinyStep}}));
}

// The numbers race by design, so the name keeps this from ThreadSanitizer.
TEST(MasterCopyWork, UnlockedStepsAtOnceLoseAtMostSomeUpdates) {
  constexpr int kSteps = 2000;
  const Tensor w = zeros({64}, kBFloat16).requires_grad_();
  w.mutable_grad() = ones_like(w);
  const auto train = [&] {
    optim::SGD sgd({w}, 1.0 / 1024);
    for (int i = 0; i < kSteps; ++i) sgd.step();
  };
  std::thread other(train);
  train();
  other.join();
  EXPECT_TRUE((w < 0).all().item<bool>());
  EXPECT_TRUE((w > -8).all().item<bool>());
}

TEST(MasterCopyWork, ASparseStepAllocatesNothingOfTheTablesSizeAndVisitsNoOtherRow) {
  const Tensor table = ones({10000, 8}, kBFloat16).requires_grad_();
  optim::SGD sgd({table}, 0.25);
  embedding(table, tensor({5}), -1, false, true).sum().backward();
  sgd.step();
  // Unseen by the library, so a pass over the table would put the old value back.
  table.data_ptr<BFloat16>()[0] = BFloat16(7.0F);
  sgd.step();
  EXPECT_THAT(table[0][0], IsAll(7));

  table.detach()[5].fill_(2);
  reset_peak_memory(kCPU);
  sgd.step();
  EXPECT_LT(memory_stats(kCPU).peak - memory_stats(kCPU).in_use, table.size(0));
  EXPECT_THAT(table[5], IsAll(1.75));
}

}  // namespace
}  // namespace accrue::test
