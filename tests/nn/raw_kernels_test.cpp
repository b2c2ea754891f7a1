// The kernels on the caller's own memory.
#include <cmath>
#include <random>
#include <set>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using kernels::accumulate;
using kernels::Span;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;

TEST(RawAccumulate, ScalesAndMixesTypes) {
  double sum[] = {1, 2};
  const Half source[] = {4, 8};
  accumulate(sum, source, 2, 0.25);
  EXPECT_THAT(sum, ElementsAre(2, 4));
  accumulate(sum, sum, 2);
  EXPECT_THAT(sum, ElementsAre(4, 8));
  accumulate(static_cast<float*>(nullptr), source, 0);
}

TEST(RawAccumulate, FollowsStrides) {
  float matrix[] = {0, 0, 1, 2, 0, 0, 3, 4};
  accumulate(Span(matrix, {2, 2}, {4, 1}), Span(matrix + 2, {2, 2}, {1, 4}));
  EXPECT_THAT(matrix, ElementsAre(1, 3, 1, 2, 2, 4, 3, 4));
  const BFloat16 one = 1;
  accumulate(Span(matrix, {4}, {2}), Span(static_cast<const void*>(&one), kBFloat16, {4}, {0}));
  EXPECT_THAT(matrix, ElementsAre(2, 3, 2, 2, 3, 4, 4, 4));
}

TEST(RawAccumulate, FlagsAStoredSumThatIsNotFinite) {
  Half sum[] = {40000};
  const float source[] = {20000};
  bool flag = false;
  accumulate(Span(sum, 1), Span(source, 1), {.non_finite = &flag});
  EXPECT_FALSE(flag);
  accumulate(Span(sum, 1), Span(source, 1), {.non_finite = &flag});
  EXPECT_TRUE(flag);
  sum[0] = 0;
  accumulate(Span(sum, 1), Span(source, 1), {.non_finite = &flag});
  EXPECT_TRUE(flag);
}

TEST(RawAccumulate, AListThatDiffersFromTheLastInAnyWayIsCheckedAgain) {
  float a[] = {0, 0, 0, 0}, b[] = {0, 0};
  const float terms[] = {1, 2, 3, 4};
  const Span source(terms, 2);
  const auto add_to = [&](const Span& first, const Span& second, const Span& last_source) {
    accumulate({Span(a, 2), Span(b, 2)}, {source, source}, {.scale = 0});
    accumulate({first, second}, {source, last_source}, {.scale = 2});
  };
  add_to(Span(a, 2), Span(b, 2), source);
  EXPECT_THAT(b, ElementsAre(2, 4));
  add_to(Span(a, 2), Span(b, 2), Span(terms, {2}, {2}));
  EXPECT_THAT(b, ElementsAre(4, 10));
  add_to(Span(a, 2), Span(b, 1), Span(terms, 1));
  EXPECT_THAT(b, ElementsAre(6, 10));
  EXPECT_THROW(add_to(Span(a, 2), Span(a + 1, 2), source), Error);
  EXPECT_THROW(add_to(Span(a, 2), Span(b, 2), Span(a, 2)), Error);
  EXPECT_THROW(add_to(Span(a, 2), Span(b, 2), Span(terms, 3)), Error);
  EXPECT_THROW(add_to(Span(a, 2), Span(b, kInt64, 2), source), Error);
  EXPECT_THROW(add_to(Span(a, 2), Span(static_cast<const float*>(b), 2), source), Error);
  EXPECT_THAT(a, ElementsAre(6, 12, 0, 0));
}

TEST(RawAccumulate, ARepeatedListKeepsItsStrides) {
  float sum[] = {0, 0};
  const float terms[] = {0, 1, 10, 100};
  for (const std::int64_t stride : {2, 2, 3, 3, 0, 0, 1, 1, 2})
    accumulate(Span(sum, 2), Span(terms, {2}, {stride}));
  EXPECT_THAT(sum, ElementsAre(0, 232));
  EXPECT_THROW(accumulate(Span(sum, 2), Span(terms, {2, 1}, {2, 1})), Error);
}

TEST(RawAccumulate, LongArraysAndRepeatedListsAreCoveredOnce) {
  constexpr std::int64_t kCount = 600'001, kCut = 70'003;
  std::vector<float> sums(kCount);
  const std::vector<BFloat16> terms(kCount, BFloat16(1));
  accumulate(sums.data(), terms.data(), kCount);
  for (int turn = 0; turn < 2; ++turn) {
    accumulate(
        {Span(sums.data(), kCut), Span(sums.data(), 0), Span(&sums[kCut], kCount - kCut)},
        {Span(terms.data(), kCut), Span(terms.data(), 0), Span(terms.data(), kCount - kCut)});
  }
  EXPECT_EQ(std::count(sums.begin(), sums.end(), 3), kCount);
}

TEST(RawAccumulate, AnEmptyArrayAnywhereInAListHarmsNoOther) {
  constexpr int kPairs = 300;
  const float source[] = {1, 1, 1};
  for (int empty = 0; empty <= kPairs; ++empty) {  // In the last round all are empty.
    std::vector<float> memory(3 * kPairs);
    std::vector<float> expected;
    std::vector<Span> sums;
    std::vector<Span> sources;
    for (int i = 0; i < kPairs; ++i) {
      const int count = i == empty || empty == kPairs ? 0 : 3;
      std::fill_n(&memory[3 * i], 3, i);
      expected.insert(expected.end(), 3, count == 0 ? i : i + 1);
      sums.emplace_back(&memory[3 * i], count);
      sources.emplace_back(source, count);
    }
    accumulate(sums, sources);
    ASSERT_EQ(memory, expected) << empty;
  }
}

template <class Source>
void accumulate_at_every_alignment() {
  const std::vector<Source> source(1040, Source(2));
  for (const int count : {0, 1, 7, 8, 9, 1023}) {
    for (int offsets = 0; offsets < 64; ++offsets) {
      const int start = 8 + offsets / 8;
      std::vector<float> sum(1056, 1);
      std::vector<float> expected = sum;
      std::fill_n(&expected[start], count, 3);
      accumulate(&sum[start], &source[offsets % 8], count);
      ASSERT_EQ(sum, expected) << count << " elements, offsets " << offsets;
    }
  }
}

TEST(RawAccumulate, WritesOnlyItsSliceAtAnyAlignment) {
  accumulate_at_every_alignment<float>();
  accumulate_at_every_alignment<Half>();
  accumulate_at_every_alignment<BFloat16>();
}

TEST(RawAccumulate, HugeArraysAndStridesNeed64Bits) {
  constexpr std::int64_t kHalfway = std::int64_t{1} << 31;
  constexpr std::int64_t kCount = kHalfway + 5;
  const Tensor sum = ones({kCount}, kBFloat16);
  const Tensor source = ones({kCount}, kBFloat16);
  BFloat16* to = sum.data_ptr<BFloat16>();
  const BFloat16* from = source.data_ptr<BFloat16>();
  const auto samples = [&] {
    return std::vector<float>{to[0], to[kHalfway - 1], to[kHalfway], to[kCount - 1]};
  };

  sum.add_(source);
  EXPECT_THAT(samples(), Each(2));
  float small = 0;
  accumulate({Span(to, kCount), Span(&small, 1)}, {Span(from, kCount), Span(from, 1)});
  EXPECT_THAT(samples(), Each(3));
  EXPECT_EQ(small, 1);
  accumulate(to, from, kCount);
  EXPECT_THAT(samples(), Each(4));

  sum.slice(0, 0, kCount, kHalfway).add_(source.slice(0, 0, kCount, kHalfway));
  accumulate(Span(to, {2}, {kHalfway}), Span(from, {2}, {kHalfway}));
  EXPECT_THAT(samples(), ElementsAre(6, 4, 6, 4));
}

TEST(RawKernels, EveryRealOverlapIsRefused) {
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<std::int64_t>(random() % limit); };
  std::vector<float> memory(128);
  const float zero = 0;
  int interleaved = 0;
  for (int round = 0; round < 3000; ++round) {
    std::vector<Span> sums;
    std::vector<Span> sources;
    std::multiset<std::int64_t> written;
    const std::int64_t pitch = 2 + below(10);
    for (int i = 0; i < 3; ++i) {
      const std::int64_t start = below(pitch);
      const std::vector<std::int64_t> sizes = {2 + below(2), 1 + below(2)};
      const std::vector<std::int64_t> strides = {pitch + below(8) / 7, 1 + below(2)};
      for (std::int64_t k = 0; k < sizes[0] * sizes[1]; ++k) {
        written.insert(start + k / sizes[1] * strides[0] + k % sizes[1] * strides[1]);
      }
      sums.emplace_back(&memory[start], sizes, strides);
      sources.push_back(Span(&zero, sizes, {0, 0}));
    }
    const bool refused = fails_with([&] { accumulate(sums, sources); }, {"overlap"});
    const bool overlaps = std::set(written.begin(), written.end()).size() < written.size();
    ASSERT_TRUE(refused || !overlaps) << "round " << round;
    interleaved += !refused;
  }
  EXPECT_GT(interleaved, 100);
}

TEST(RawKernels, BadArgumentsAreErrorsBeforeAnyWrite) {
  float a[] = {1, 1, 1, 1};
  const float b[] = {1, 1, 1, 1};
  float* null = nullptr;
  EXPECT_ERROR(accumulate(a, null, 2), "kernels::accumulate", "sources[0]", "null");
  EXPECT_ERROR(accumulate(a, b, -1), "kernels::accumulate", "-1");
  EXPECT_ERROR(accumulate(a, b, INT64_MAX), "overflow");
  EXPECT_ERROR(accumulate(a, a + 1, 3), "sums[0]", "overlaps sources[0]");
  EXPECT_ERROR(accumulate({{a, 2}, {a + 2, 2}}, {{b, 2}, {a, 2}}), "sums[0]", "sources[1]");
  EXPECT_ERROR(accumulate({{a, 2}, {a + 1, 2}}, {{b, 2}, {b, 2}}), "sums[0]", "sums[1]");
  EXPECT_ERROR(accumulate({{a, 2}, {a + 2, 2}}, Span(b, 2)), "2 sums but 1 sources");
  EXPECT_ERROR(accumulate({{a, 2}, {a + 2, 2}}, {{b, 2}, {b, 3}}), "sources[1]", "[2]", "[3]");
  EXPECT_ERROR(accumulate(Span(b, 2), Span(a, 2)), "const");
  EXPECT_ERROR(accumulate(Span(a, {2}, {0}), Span(b, 2)), "overlap");
  EXPECT_ERROR(accumulate(Span(a + 1, {2}, {-1}), Span(b, 2)), "negative");
  EXPECT_ERROR(accumulate(Span(a, {2, 2}, {1}), Span(b, 2)), "one stride for each size");
  EXPECT_ERROR(accumulate(Span(a, kInt64, 2), Span(b, 2)), "int64");
  EXPECT_ERROR(accumulate(Span(reinterpret_cast<char*>(a) + 1, kFloat32, 2), Span(b, 2)),
               "aligned");

  double result = 0;
  EXPECT_ERROR(kernels::norm(b, 4, &result, 0), "kernels::norm", "p is 0");
  EXPECT_ERROR(kernels::any_non_finite(b, 4, nullptr), "result is null");
  EXPECT_ERROR(kernels::sgd_step(a, b, nullptr, 4, {.momentum = 0.9}), "velocities[0]", "null");
  EXPECT_ERROR(kernels::adam_step(a, b, a + 1, a + 2, 1, {}), "counts from 1");
  EXPECT_ERROR(kernels::adam_step(a, b, a + 1, a + 1, 1, {.number = 1}), "first_moments[0]",
               "second_moments[0]");
  EXPECT_THAT(a, Each(1));
}

TEST(RawKernels, NormAndCheckCoverAWholeList) {
  const float a[] = {3, NAN, -4};
  const BFloat16 b[] = {12};
  const std::vector<Span> finite = {Span(a, {2}, {2}), Span(b, 1)};
  double norm = 0;
  kernels::norm(finite, &norm);
  EXPECT_NEAR(norm, 13, 1e-6);
  kernels::norm(a + 2, 1, &norm, INFINITY);
  EXPECT_EQ(norm, 4);
  kernels::norm({}, &norm);
  EXPECT_EQ(norm, 0);

  bool found = true;
  kernels::any_non_finite(finite, &found);
  EXPECT_FALSE(found);
  kernels::any_non_finite(a, 3, &found);
  EXPECT_TRUE(found);
}

TEST(RawKernels, OptimizerStepsFollowTheirFormulas) {
  const BFloat16 gradient = 4;
  float w = 0;
  float velocity = NAN;
  kernels::sgd_step(&w, &gradient, nullptr, 1, {.lr = 0.25});
  EXPECT_EQ(w, -1);
  kernels::sgd_step(&w, &gradient, &velocity, 1, {.lr = 1, .momentum = 0.5, .first = true});
  kernels::sgd_step(&w, &gradient, &velocity, 1, {.lr = 1, .momentum = 0.5});
  EXPECT_EQ(w, -1 - 4 - 6);

  float state[] = {8, 0, 0};
  kernels::adam_step(state, &gradient, state + 1, state + 2, 1,
                     {.number = 1, .lr = 0.5, .weight_decay = 1, .decoupled = true});
  EXPECT_THAT(state,
              ElementsAre(FloatNear(3.5, 1e-6), FloatNear(0.4, 1e-6), FloatNear(0.016, 1e-6)));
}

}  // namespace
}  // namespace accrue::test
