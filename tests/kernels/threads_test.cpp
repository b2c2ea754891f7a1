// Tiles, threads and scratch memory.

#include <atomic>
#include <thread>

#include "kernels/cpu/parallel.h"
#include "kernels/cpu/scratch.h"
#include "tests/kernels/support.h"
#include "tests/support/child.h"
#include "tests/support/emulator.h"

namespace accrue::detail::kernel::test {
namespace {

using cpu::parallel_for;

TEST(ParallelFor, TilesAreTheSameAtAnyThreadCount) {
  for (const int count : {1, 2, 7}) {
    const Threads threads(count);
    Sizes ends(4);
    parallel_for(35, 10, [&](std::int64_t begin, std::int64_t end) { ends[begin / 10] += end; });
    EXPECT_EQ(ends, (Sizes{10, 20, 30, 35}));
  }
}

TEST(ParallelFor, SmallAndNestedWorkStaysOnItsThread) {
  const Threads threads(3);
  std::atomic<int> stayed{0};
  const auto count_if_stays = [&](std::int64_t count) {
    const std::thread::id caller = std::this_thread::get_id();
    parallel_for(count, 10,
                 [&](auto, auto) { stayed += std::this_thread::get_id() == caller ? 1 : 0; });
  };
  count_if_stays(19);
  parallel_for(3, 1, [&](auto, auto) { count_if_stays(40); });
  EXPECT_EQ(stayed, 2 + 3 * 4);
}

TEST(ParallelFor, AForkedChildFinishesItsWork) {
  SKIP_IF_CHILD_CANNOT_START_THREADS();
  const Threads threads(2);
  const auto tiles = [] {
    std::atomic<int> done{0};
    parallel_for(8, 1, [&](auto, auto) { ++done; });
    return done.load();
  };
  ASSERT_EQ(tiles(), 8);
  EXPECT_TRUE(accrue::test::child_succeeds([&] { return tiles() == 8; }));
}

TEST(Scratch, IsReusedAndSeparateForEachUse) {
  const float* first = cpu::Scratch<float>(1000).data();
  EXPECT_EQ(cpu::Scratch<float>(10).data(), first);
  EXPECT_NE(cpu::Scratch<float>(10, cpu::ScratchUse::Tile).data(), first);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first) % 64, 0U);
}

TEST(Scratch, ReportsWhatItCannotGiveAndStillWorks) {
  const cpu::Scratch<float> huge(std::int64_t{1} << 50);
  ASSERT_FALSE(huge);
  EXPECT_EQ(huge.failure().code, Status::OutOfMemory);
  EXPECT_EQ(huge.failure().value, std::int64_t{1} << 52);
  EXPECT_FALSE(cpu::Scratch<double>(std::int64_t{1} << 61));
  EXPECT_TRUE(cpu::Scratch<float>(0));
}

}  // namespace
}  // namespace accrue::detail::kernel::test
