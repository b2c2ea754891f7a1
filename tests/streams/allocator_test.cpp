// The stream-ordered caching allocator.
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
