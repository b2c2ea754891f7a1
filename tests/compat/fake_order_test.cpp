// The race checker of the fake devices, against sets of bytes and sets of earlier uses.
#include <accrue/compat/detail/fake_order.h>
#include <gtest/gtest.h>

#include <array>
#include <bitset>
#include <random>

namespace accrue::compat::detail {
namespace {

constexpr int kBlockBytes = 1024;

struct StridedView {
  Footprint footprint;
  std::bitset<kBlockBytes> bytes;
};

/// It may be empty, overlap itself, or have its dimensions in any order.
StridedView random_view(std::mt19937& random) {
  const std::int64_t item_size = 1 << random() % 3, offset = random() % 24;
  std::vector<std::int64_t> sizes, strides, elements{offset};
  for (int rank = random() % 4; rank > 0; --rank) {
    sizes.push_back(random() % 50 == 0 ? 0 : 1 + random() % 4);
    strides.push_back(random() % 20);
    for (const std::int64_t first : std::exchange(elements, {})) {
      for (int i = 0; i < sizes.back(); ++i) elements.push_back(first + i * strides.back());
    }
  }
  StridedView view{Footprint(offset, item_size, sizes, strides), {}};
  for (const std::int64_t each : elements) {
    for (int i = 0; i < item_size; ++i) view.bytes.set(each * item_size + i);
  }
  return view;
}

TEST(FakeOrder, FootprintsOverlapJustWhenTheyShareAByte) {
  std::mt19937 random(1);
  for (int i = 0; i < 20000; ++i) {
    const StridedView a = random_view(random), b = random_view(random);
    ASSERT_EQ(a.footprint.overlaps(b.footprint), (a.bytes & b.bytes).any()) << "case " << i;
  }
}

TEST(FakeOrder, HugeViewsAreComparedWithoutVisitingTheirElements) {
  using Sizes = std::vector<std::int64_t>;
  constexpr std::int64_t kRows = std::int64_t{1} << 40;
  const Footprint left(0, 4, Sizes{kRows, 3}, Sizes{8, 1}),
      right(3, 4, Sizes{kRows, 5}, Sizes{8, 1});
  EXPECT_FALSE(left.overlaps(right));
  EXPECT_TRUE(right.overlaps(Footprint(32 * (kRows - 1) + 12, 1)));
  EXPECT_FALSE(right.overlaps(Footprint(32 * (kRows - 1) + 11, 1)));
}

/// Runs a random program on the checker, and keeps every use and all that comes before it.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {
    for (Block& block : blocks_) allocate(block);
  }

  /// Until the first race, after which the checker may forget what has raced.
  std::optional<FakeRace> run() {
    while (uses_.size() < kMostUses && !race_ && !testing::Test::HasFailure()) {
      const int lane = pick(kLanes), other = pick(kLanes);
      Block& block = blocks_[pick(blocks_.size())];
      const int action = pick(20);
      if (action < 3) {
        wait(lane, other);
      } else if (action == 3) {
        order_.wait_on_host(order_.now(lane_of(lane)));
        for (Uses& each : before_) each |= before_[lane];
      } else if (action == 4) {
        order_.keep(block.memory + 1, lane_of(lane));
        if (lane != block.home) block.kept_on.push_back(lane);
      } else if (action == 5) {
        free(block);
        allocate(block);
      } else {
        use(block, lane);
      }
    }
    return race_;
  }

 private:
  static constexpr int kLanes = 3;
  static constexpr std::size_t kMostUses = 128;
  using Uses = std::bitset<kMostUses>;

  struct Use {
    int lane;
    bool writes;
    std::bitset<kBlockBytes> bytes;
  };
  struct Block {
    char memory[kBlockBytes];
    int home;
    std::vector<int> kept_on;
    Uses own, inherited;
  };

  int pick(std::size_t count) { return static_cast<int>(random_() % count); }
  static Lane lane_of(int lane) { return {lane / 2, lane % 2}; }

  void wait(int lane, int other) {
    order_.wait(lane_of(lane), order_.now(lane_of(other)));
    before_[lane] |= before_[other];
  }

  void allocate(Block& block) {
    const int home = pick(kLanes);
    block = {{}, home, {}, {}, freed_[home]};
    order_.allocate(block.memory, {nullptr, lane_of(home), kBlockBytes});
  }

  void free(const Block& block) {
    Uses unfinished = block.own;
    for (const int lane : block.kept_on) unfinished &= ~before_[lane];
    freed_[block.home] |= unfinished;
    EXPECT_EQ(order_.free(block.memory).has_value(), (unfinished & ~before_[block.home]).any());
  }

  void use(Block& block, int lane) {
    const StridedView view = random_view(random_);
    const bool writes = pick(2) == 0;
    if (view.bytes.none()) return;
    Uses racing;
    for (std::size_t i = 0; i < uses_.size(); ++i) {
      const bool shares = block.own[i] && (uses_[i].bytes & view.bytes).any();
      const bool conflicts =
          (writes && block.inherited[i]) || (shares && (writes || uses_[i].writes));
      if (!conflicts || before_[lane][i]) continue;
      // Most are mended, so that a long history builds up.
      pick(shares ? 80 : 20) == 0 ? void(racing.set(i)) : wait(lane, uses_[i].lane);
    }
    racing &= ~before_[lane];

    const auto origin = std::make_shared<FakeOrigin>(FakeOrigin{"", uses_.size()});
    const auto races = order_.use({origin, lane_of(lane), writes}, block.memory, view.footprint);
    EXPECT_EQ(races.empty(), racing.none());
    for (const FakeRace& each : races) {
      EXPECT_TRUE(racing[each.earlier.origin->place]);
      EXPECT_EQ(each.is_reuse, !block.own[each.earlier.origin->place]);
      race_ = each;
    }
    block.own.set(uses_.size());
    before_[lane].set(uses_.size());
    uses_.push_back({lane, writes, view.bytes});
  }

  std::mt19937 random_;
  FakeOrder order_;
  std::array<Block, 3> blocks_;
  std::vector<Use> uses_;
  std::array<Uses, kLanes> before_, freed_;
  std::optional<FakeRace> race_;
};

TEST(FakeOrder, FindsTheFirstRaceOfARandomProgramAndNothingElse) {
  int clean = 0, reuses = 0, missing_waits = 0;
  for (unsigned seed = 0; seed < 1000; ++seed) {
    const std::optional<FakeRace> race = RandomProgram(seed).run();
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
    ++(!race ? clean : race->is_reuse ? reuses : missing_waits);
  }
  EXPECT_GT(std::min({clean, reuses, missing_waits}), 20);
}

}  // namespace
}  // namespace accrue::compat::detail
