// The stream-ordered caching allocator.
#include <random>
#include <thread>

#include "tests/streams/support.h"

namespace {

constexpr std::int64_t kMiB = 1 << 20;

Tensor bytes(std::int64_t count) { return empty({count}, dtype(kUInt8).device(sim_device())); }

TEST(Allocator, ReusesOnTheSameStreamForFree) {
  const sim::Machine machine;
  const void* first = bytes(1000).data_ptr();
  EXPECT_EQ(bytes(1000).data_ptr(), first);
  EXPECT_EQ(machine.counts(), sim::Counts{.allocations = 2});
  EXPECT_NE(on(Stream(sim_device()), [] { return bytes(1000); }).data_ptr(), first);
}

TEST(Allocator, RecordStreamDefersReuseUntilThatStreamHasCaughtUp) {
  int deferred = 0;
  const auto program = [&] {
    const Stream side(sim_device());
    Tensor block = bytes(1000);
    const void* address = block.data_ptr();
    bool done = false;
    on(side, [&] { sim::launch("use", {.writes = {block}}, [&] { done = true; }); });
    block.record_stream(side);
    block.reset();
    const Tensor next = bytes(1000);
    EXPECT_EQ(next.data_ptr() == address, done);
    if (done) return;
    ++deferred;
    side.synchronize();
    EXPECT_EQ(bytes(1000).data_ptr(), address);
  };
  EXPECT_FALSE(sim::explore(program, 16));
  EXPECT_GT(deferred, 0);
}

TEST(Allocator, ReportsBytesInUseReservedAndPeak) {
  const sim::Machine machine;
  const auto stats = [] {
    const MemoryStats now = memory_stats(sim_device());
    return std::vector{now.in_use / kMiB, now.reserved / kMiB, now.peak / kMiB};
  };
  const Tensor kept = bytes(kMiB);
  bytes(4 * kMiB);
  EXPECT_THAT(stats(), ElementsAre(1, 5, 5));
  reset_peak_memory(sim_device());
  empty_cache(sim_device());
  EXPECT_THAT(stats(), ElementsAre(1, 1, 1));
}

TEST(Allocator, FullDeviceGetsTheCacheBackBeforeAnError) {
  const sim::Machine machine({.memory = 8 * kMiB});
  const Stream side(sim_device());
  on(side, [] { return bytes(3 * kMiB).zero_(); }).record_stream(default_stream(sim_device()));
  bytes(4 * kMiB).zero_();
  const Tensor large = bytes(6 * kMiB).fill_(1);
  EXPECT_ERROR(bytes(3 * kMiB), "empty", "out of memory on sim:0", "3145728", "6291456");
  EXPECT_EQ(bytes(2 * kMiB).numel(), 2 * kMiB);
  EXPECT_THAT(large[0], IsAll(1));
  EXPECT_THAT(machine.races(), IsEmpty());
}

std::int64_t reserved() { return memory_stats(sim_device()).reserved; }

TEST(Allocator, SplitsAFreeBlockAndJoinsThePartsAgain) {
  const sim::Machine machine;
  const auto* whole = bytes(16 * kMiB).data_ptr<std::uint8_t>();
  std::vector<Tensor> parts;
  for (int i = 0; i < 8; ++i) {
    EXPECT_EQ(parts.emplace_back(bytes(2 * kMiB)).data_ptr(), whole + i * 2 * kMiB);
  }
  for (const int i : {1, 5, 0, 7, 3, 2, 6, 4}) parts[i].reset();
  EXPECT_EQ(bytes(16 * kMiB).data_ptr(), whole);
  EXPECT_EQ(reserved(), 16 * kMiB);
  EXPECT_EQ(machine.counts(), sim::Counts{.allocations = 10});
}

TEST(Allocator, TakesAnIdleStreamsBlockWithoutAnEventOrAWait) {
  const sim::Machine machine;
  const Stream first(sim_device()), second(sim_device());
  const void* address = on(first, [] { return bytes(8 * kMiB).zero_(); }).data_ptr();
  first.synchronize();
  EXPECT_EQ(on(second, [] { return bytes(6 * kMiB); }).data_ptr(), address);
  EXPECT_EQ(machine.counts(), (sim::Counts{.allocations = 2, .launches = 1, .host_waits = 1}));
}

TEST(Allocator, TakingABlockHidesNoRaceAndNeverBlocksTheHost) {
  std::int64_t waits = 0;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    const sim::Machine machine({.seed = seed, .memory = 3 * kMiB, .locations = false});
    const Tensor shared = bytes(4);
    on(Stream(sim_device()), [&] {
      shared.zero_();
      bytes(2 * kMiB).zero_();
    });
    on(Stream(sim_device()), [&] {
      bytes(2 * kMiB).zero_();  // There is room only for the other stream's block.
      shared.fill_(1);
    });
    EXPECT_THAT(machine.races(), ElementsAre(::testing::Field(&sim::Race::tensor, "uint8 [4]")));
    EXPECT_EQ(machine.counts().host_waits, 0);
    waits += machine.counts().waits;
  }
  EXPECT_GT(waits, 0);
}

TEST(Allocator, NeverTouchesAnExternalStreamForItsBlocks) {
  const sim::Machine machine({.locations = false});
  std::array<char, 16> handles{};
  for (char& handle : handles) {
    on(Stream::external(&handle, sim_device()), [] { bytes(8 * kMiB)[0].zero_(); });
    EXPECT_LE(reserved(), (2 * 8 + 64) * kMiB);
  }
  EXPECT_EQ(machine.counts().events, 0);
  EXPECT_THAT(machine.races(), IsEmpty());
}

TEST(Allocator, PartsOfABlockHaveTheirOwnPoisonLabelsAndBounds) {
  const sim::Machine machine;
  ones({kMiB}, sim_device()).set_label("whole");
  synchronize(sim_device());
  const Tensor left = empty({kMiB / 2}, sim_device()).set_label("left");
  const Tensor right = empty({kMiB / 2}, sim_device());
  ASSERT_EQ(right.data_ptr(), left.data_ptr<float>() + kMiB / 2);
  EXPECT_TRUE(std::isnan(right[0].item<float>()));
  EXPECT_ERROR(from_blob(left.data_ptr(), {kMiB / 2 + 1}, sim_device()).zero_(), "4 bytes past");
  on(Stream(sim_device()), [&] { left.zero_(); });
  right.zero_();
  EXPECT_THAT(machine.races(), IsEmpty());
  left.zero_();
  EXPECT_THAT(machine.races(),
              ElementsAre(::testing::Field(&sim::Race::tensor, HasSubstr("left"))));
}

TEST(Allocator, JoinedBlockIsReportedUnderTheNameOfThePartStillInUse) {
  const sim::Machine machine;
  bytes(4 * kMiB);
  {
    const Tensor left = bytes(2 * kMiB), right = bytes(2 * kMiB).set_label("right");
    on(Stream(sim_device()), [&] { right.zero_(); });
  }
  bytes(4 * kMiB).zero_();
  const std::vector<sim::Race> races = machine.races();
  ASSERT_THAT(races, SizeIs(1));
  EXPECT_EQ(races[0].kind, sim::Race::Kind::EarlyReuse);
  EXPECT_THAT(races[0].tensor, HasSubstr("right"));
}

TEST(Allocator, NearlyFullDeviceKeepsItsLargeSegmentWhole) {
  const sim::Machine machine({.memory = 8 * kMiB});
  bytes(6 * kMiB);
  const Tensor kept = bytes(kMiB);
  EXPECT_EQ(bytes(6 * kMiB).numel(), 6 * kMiB);
}

TEST(Allocator, ASmallTensorDoesNotPinMuchOfTheDevice) {
  const sim::Machine machine({.memory = 100 * kMiB});
  bytes(40 * kMiB);
  const Tensor kept = bytes(kMiB);
  EXPECT_EQ(bytes(70 * kMiB).numel(), 70 * kMiB);
}

TEST(Allocator, RepeatedStepSettlesAndReturnsNothingToTheDevice) {
  const sim::Machine machine({.locations = false});
  const auto step = [] {
    std::mt19937 random(1);
    std::vector<Tensor> slots(12);
    for (int i = 0; i < 60; ++i)
      slots[random() % 12] = bytes(1 + random() % (256 << random() % 16));
  };
  for (int i = 0; i < 3; ++i) step();
  const std::int64_t warm = reserved(), host_waits = machine.counts().host_waits;
  for (int i = 0; i < 5; ++i) step();
  EXPECT_EQ(reserved(), warm);
  EXPECT_EQ(machine.counts().host_waits, host_waits);
}

TEST(Allocator, ASeedReplaysItsChoicesWhereverTheSegmentsLie) {
  const auto history = [](std::size_t padding) {
    const sim::Machine machine({.seed = 3, .memory = 24 * kMiB, .locations = false});
    std::mt19937 random(3);
    std::vector<Tensor> slots(4);
    std::vector<std::vector<char>> in_between;
    std::vector<std::int64_t> seen;
    for (int i = 0; i < 100; ++i) {
      in_between.resize(i % 5);
      in_between.emplace_back().reserve(padding);
      slots[random() % 4] =
          on(Stream(sim_device()), [&] { return bytes((1 + random() % 3) * kMiB); });
      seen.push_back(reserved());
    }
    return seen;
  };
  EXPECT_EQ(history(0), history(kMiB));
}

TEST(Allocator, ThreadsShareAFullDeviceWithoutSharingBytes) {
  const sim::Machine machine({.memory = 40 * kMiB, .locations = false});
  const auto work = [](int number) {
    for (int i = 0; i < 40; ++i) {
      const StreamGuard guard((Stream(sim_device())));
      const Tensor marks = bytes((1 + i % 3) * kMiB).slice(0, 0, {}, kMiB / 2).fill_(number);
      EXPECT_THAT(marks, IsAll(number));
    }
  };
  { const std::jthread first(work, 1), second(work, 2), third(work, 3); }
  EXPECT_THAT(machine.races(), IsEmpty());
}

TEST(Allocator, MemoryLevelsOffWhenTheHostNeverWaits) {
  const sim::Machine machine({.locations = false});
  const Warnings quiet;
  const Stream side(sim_device());
  const Tensor w = ones({256}, sim_device()).requires_grad_();
  const auto reserved_after = [&](int steps) {
    for (int i = 0; i < steps; ++i) (fork_join(side, [&] { return w * 2; }) * w).sum().backward();
    return memory_stats(sim_device()).reserved;
  };
  const std::int64_t warm = reserved_after(1000);
  EXPECT_LT(reserved_after(4000), 2 * warm);
}

}  // namespace
