// Finding shared memory among many operands, against a list of each one's elements.
#include <deque>
#include <random>
#include <set>

#include "runtime/tensor/launch.h"
#include "runtime/tensor/list_overlap.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

/// Matrices within one block of memory.
struct Tiles {
  void add(std::int64_t first, IntArrayRef sizes, IntArrayRef strides) {
    operands.push_back(
        detail::operand(tensors.emplace_back(from_blob(&memory[first], sizes, strides))));
    std::set<std::int64_t>& all = cells.emplace_back();
    for (std::int64_t i = 0; i < sizes[0] * sizes[1]; ++i) {
      all.insert(first + i / sizes[1] * strides[0] + i % sizes[1] * strides[1]);
    }
  }
  bool share(std::size_t a, std::size_t b) const {
    return std::ranges::any_of(cells[a], [&](std::int64_t at) { return cells[b].contains(at); });
  }
  std::optional<detail::ListOverlap> find(std::size_t writes) const {
    return detail::find_overlap(std::span(operands).first(writes),
                                std::span(operands).subspan(writes));
  }

  std::vector<float> memory = std::vector<float>(60000);
  std::deque<Tensor> tensors;
  std::vector<detail::Operand> operands;
  std::vector<std::set<std::int64_t>> cells;
};

TEST(FindOverlap, MissesNoneAmongRandomLayouts) {
  std::mt19937 random(1);
  const auto below = [&](std::int64_t limit) {
    return static_cast<std::int64_t>(random() % limit);
  };
  int apart = 0;
  for (int round = 0; round < 4000; ++round) {
    Tiles tiles;
    const std::int64_t pitch = 4 + below(20);
    const std::size_t count = 2 + below(5);
    for (std::size_t i = 0; i < count; ++i) {
      tiles.add(below(4 * pitch), {1 + below(3), 1 + below(3)},
                {pitch * (1 + below(2)) + (below(8) == 0 ? 1 : 0), 1 + below(2)});
    }
    const std::size_t writes = 1 + below(count);
    bool overlaps = false;
    for (std::size_t a = 0; a < writes; ++a) {
      for (std::size_t b = a + 1; b < count; ++b) {
        const bool in_place = b == writes + a && tiles.cells[a] == tiles.cells[b];
        overlaps |= tiles.share(a, b) && !in_place;
      }
    }
    const auto found = tiles.find(writes);
    ASSERT_TRUE(found || !overlaps) << "round " << round;
    ASSERT_TRUE(!found || found->written < writes) << "round " << round;
    apart += found ? 0 : 1;
  }
  EXPECT_GT(apart, 400);
}

TEST(FindOverlap, TellsApartTheTilesOfAMatrixAndNamesTheOneThatIsCovered) {
  constexpr std::int64_t kColumns = 9000;
  Tiles tiles;
  for (const std::int64_t top : {0, 3}) {
    for (std::int64_t left = 0; left < kColumns; left += 3) {
      tiles.add(top * kColumns + left, {3, 1}, {kColumns, 1});
      tiles.add(top * kColumns + left + 1, {3, 2}, {kColumns, 1});
    }
  }
  const std::size_t writes = tiles.operands.size();
  EXPECT_FALSE(tiles.find(writes));
  tiles.add(4 * kColumns + 5000, {1, 1}, {1, 1});
  const auto found = tiles.find(writes);
  ASSERT_TRUE(found);
  EXPECT_EQ(found->other, writes);
  EXPECT_TRUE(tiles.share(found->written, writes));
}

}  // namespace
}  // namespace accrue::test
