// Whole batches under a limit on memory.
#include "tests/support/device_test.h"
#include "tests/support/probes.h"
#include "tests/train/random_model.h"

namespace accrue::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::ThrowsMessage;

class MemoryLimit : public DeviceTest {
 protected:
  void TearDown() override {
    set_memory_limit(device(), 0);
    DeviceTest::TearDown();
  }
  static std::int64_t allow(std::int64_t more) {
    const std::int64_t limit = memory_stats(device()).in_use + more;
    set_memory_limit(device(), limit);
    reset_peak_memory(device());
    return limit;
  }
  static Tensor bytes(std::int64_t count) { return empty({count}, options(kUInt8)); }

  const Tensor w = leaf(1);
  const Tensor x = constant({1, 2, 3, 4, 5, 6, 7});
  std::vector<std::pair<std::int64_t, std::int64_t>> calls;
};

TEST_F(MemoryLimit, RefusesWhatWouldGoOverAndNothingElse) {
  const std::int64_t limit = allow(1 << 20);
  {
    const Tensor half = bytes(1 << 19);
    EXPECT_THAT([] { bytes(600'000); },
                ThrowsMessage<OutOfMemoryError>(
                    AllOf(HasSubstr("600000 bytes"), HasSubstr(std::to_string(limit)))));
  }
  EXPECT_EQ(bytes(1 << 20).numel(), 1 << 20);
  EXPECT_EQ(memory_stats(device()).peak, limit);
  EXPECT_EQ(set_memory_limit(device(), 0), limit);
  EXPECT_EQ(bytes(1 << 21).numel(), 1 << 21);
  EXPECT_ERROR(set_memory_limit(device(), -1), "set_memory_limit", "-1");
}

TEST_F(MemoryLimit, BoundsTheCacheToo) {
  empty_cache(device());
  const std::int64_t limit = allow(16 << 20);
  for (std::int64_t size = 2; size < 15; ++size) bytes(size << 20);
  EXPECT_LE(memory_stats(device()).reserved, limit + (1 << 20));
}

TEST_F(MemoryLimit, RangeThatFailsInForwardIsHalvedAndTheSizeIsRemembered) {
  allow(1 << 20);
  Accumulator acc({w}, {.steps = 2});
  const auto loss = [&](std::int64_t first, std::int64_t count) {
    calls.emplace_back(first, count);
    bytes(count * (first < 4 ? 200'000 : 400'000));
    return SummedLoss{(w * x.narrow(0, first, count)).sum(), count};
  };
  ASSERT_TRUE(acc.backward_batch(7, loss));
  EXPECT_THAT(calls, ElementsAre(Pair(0, 7), Pair(0, 4), Pair(4, 3), Pair(4, 2), Pair(6, 1)));
  EXPECT_THAT(w.grad(), IsAll(4, 1e-6));
  EXPECT_EQ(acc.mean_loss(), 4);
  calls.clear();
  ASSERT_TRUE(acc.backward_batch(3, loss));
  EXPECT_THAT(calls, ElementsAre(Pair(0, 2), Pair(2, 1)));
  EXPECT_EQ(acc.windows(), 2);
}

TEST_F(MemoryLimit, FailureHalfwayThroughBackwardCountsEverySampleOnce) {
  allow(1 << 20);
  const Tensor early = leaf(1);
  Accumulator acc({w, early});
  ASSERT_TRUE(acc.backward_batch(7, [&](std::int64_t first, std::int64_t count) {
    const Tensor inner = on_backward(w, [=] { bytes(count * (first < 4 ? 200'000 : 400'000)); });
    return SummedLoss{(inner * x.narrow(0, first, count) * early).sum(), count};
  }));
  EXPECT_THAT(w.grad(), IsAll(4, 1e-6));
  EXPECT_THAT(early.grad(), IsAll(4, 1e-6));
  EXPECT_EQ(acc.mean_loss(), 4);
}

TEST_F(MemoryLimit, SampleThatDoesNotFitIsAnErrorAndTheAccumulatorGoesOn) {
  const std::int64_t limit = allow(1 << 20);
  Accumulator acc({w});
  const auto loss = [&](std::int64_t first, std::int64_t count) {
    calls.emplace_back(first, count);
    bytes(first + count > 5 ? 2'000'000 : 0);
    return SummedLoss{(w * x.narrow(0, first, count)).sum(), count};
  };
  EXPECT_THAT([&] { acc.backward_batch(7, loss); },
              ThrowsMessage<OutOfMemoryError>(AllOf(HasSubstr("sample 5"), HasSubstr("discarded"),
                                                    HasSubstr("2000000 bytes"),
                                                    HasSubstr(std::to_string(limit)))));
  EXPECT_FALSE(w.grad().defined());
  calls.clear();
  ASSERT_TRUE(acc.backward_batch(5, loss));
  EXPECT_THAT(calls, ElementsAre(Pair(0, 5)));
  EXPECT_THROW(acc.backward(on_backward(w, [] { bytes(2'000'000); })), OutOfMemoryError);
}

TEST_F(MemoryLimit, BadBatchesAreErrors) {
  Accumulator acc({w}, {.steps = 2});
  const auto loss = [&](std::int64_t /*first*/, std::int64_t count) {
    return SummedLoss{w * count, count};
  };
  EXPECT_ERROR(acc.backward_batch(-1, loss), "-1");
  EXPECT_ERROR(acc.backward_batch(1, {}), "empty");
  EXPECT_ERROR(acc.backward_batch(1,
                                  [&](auto, auto) {
                                    return SummedLoss{w * 1, -3};
                                  }),
               "count is -3");
  EXPECT_ERROR(acc.backward_batch(1, [&](auto, auto) { return acc.flush(), loss(0, 1); }),
               "from within");
  EXPECT_FALSE(acc.backward_batch(0, loss));
  EXPECT_EQ(acc.skipped(), 1);
  acc.backward(w * 3);
  EXPECT_ERROR(acc.backward_batch(1, loss), "a window is open", "as it was");
  ASSERT_TRUE(acc.flush());
  EXPECT_THAT(w.grad(), IsAll(3));
}

TEST_F(MemoryLimit, AThirdOfTheActivationsGivesTheSameBits) {
  const nn::Sequential model(nn::Embedding(50, 32), nn::LayerNorm(Sizes{32}), nn::Linear(32, 96),
                             nn::GELU(), nn::Linear(96, 50));
  model->to(device());
  const Tensor ids = randint(50, {24, 21}, options(kInt64));
  const auto loss = [&](std::int64_t first, std::int64_t count) {
    calls.emplace_back(first, count);
    const Tensor part = ids.narrow(0, first, count).flatten();
    return SummedLoss{cross_entropy_loss(model->forward(part), part, {}, Reduction::Sum),
                      part.numel()};
  };
  Accumulator acc(model->parameters(),
                  {.steps = 24, .max_norm = 0.1, .flat = true, .split_invariant = true});
  const auto bytes_taken = [] {
    const MemoryStats stats = memory_stats(device());
    return stats.peak - stats.in_use;
  };
  // On CUDA, even single samples take cuBLAS's workspace, and whole blocks of rows.
  allow(1 << 30);
  for (std::int64_t i = 0; i < 24; ++i) acc.backward_sum(loss(i, 1).loss, 21);
  const std::int64_t least = bytes_taken();
  allow(1 << 30);
  ASSERT_TRUE(acc.backward_batch(24, loss));
  ASSERT_THAT(calls.back(), Pair(0, 24));
  const std::int64_t whole = bytes_taken();
  const Tensor expected = acc.flat_gradients().clone();
  const std::int64_t limit = allow(least + (whole - least) / 3);
  ASSERT_TRUE(acc.backward_batch(24, loss));
  EXPECT_LE(memory_stats(device()).peak, limit);
  EXPECT_THAT(calls.back().second, AllOf(::testing::Le(8), ::testing::Ge(3)));
  EXPECT_THAT(acc.flat_gradients(), IsCloseTo(expected, 0));
}

TEST(BatchOnSim, AFaultAtEveryAllocationInTurnChangesNoBit) {
  if (!DeviceTest::device().is_cpu()) GTEST_SKIP() << "it makes its own machine";
  for (int seed = 0; seed < 4; ++seed) {
    sim::Machine machine({.reuse_at_once = true, .locations = false});
    const RandomModel model(seed, seed % 2 == 0 ? kFloat32 : kBFloat16, Device("sim:0"));
    std::string expected;
    for (std::int64_t fault = 0, allocations = 1; fault <= allocations; ++fault) {
      Accumulator acc(model.parameters(), {.max_norm = 0.1, .split_invariant = true});
      // The first try is refused, so that faults meet windows that have had a part.
      const auto loss = [&](std::int64_t first, std::int64_t count) {
        if (count == model.samples()) throw OutOfMemoryError("too many");
        return model.loss(first, count);
      };
      const std::int64_t before = machine.counts().allocations;
      machine.inject({.allocation = fault});
      ASSERT_TRUE(acc.backward_batch(model.samples(), loss));
      machine.inject({});
      if (fault == 0) {
        allocations = machine.counts().allocations - before;
        expected = model.gradient_bits();
      }
      ASSERT_TRUE(model.gradient_bits() == expected) << "seed " << seed << ", allocation " << fault;
      ASSERT_EQ(acc.windows(), 1);
    }
    EXPECT_THAT(machine.races(), IsEmpty());
  }
}

}  // namespace
}  // namespace accrue::test
