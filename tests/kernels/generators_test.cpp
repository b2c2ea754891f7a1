// Generators. The statistical bounds are about five standard deviations wide, and seeds are fixed.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "kernels/families/generators.h"
#include "kernels/functors/random.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

using Values = std::vector<double>;
constexpr std::int64_t kDraws = 20001;
constexpr RandomTicket kTicket{.seed = 42, .call = 0};

double moment(const Values& values, int order) {
  double sum = 0;
  for (const double value : values) sum += std::pow(value, order);
  return sum / static_cast<double>(values.size());
}

class Generators : public KernelTest {
 protected:
  static Values draw(Op op, ScalarType type, std::int64_t count, const Params& params = kTicket) {
    const Array out(type, {count});
    run(op, {out}, {}, params);
    return out.values();
  }
};
ACCRUE_TEST_EVERY_TARGET(Generators);

// The known answers that come with the Random123 library.
TEST(Philox, GivesThePublishedAnswers) {
  const random::Block zeros = random::philox(0, 0, 0);
  EXPECT_EQ(zeros.pair(0), 0xE169C58D'6627E8D5);
  EXPECT_EQ(zeros.pair(1), 0x9B00DBD8'BC57AC4C);
  const random::Block pi =
      random::philox(0x299F31D0'A4093822, 0x03707344'13198A2E, 0x85A308D3'243F6A88);
  EXPECT_EQ(pi.pair(0), 0x94FDCCEB'D16CFE09);
  EXPECT_EQ(pi.pair(1), 0x24126EA1'5001E420);
}

TEST_P(Generators, ArangeStepsWithoutDrift) {
  const Array reals(kFloat32, {5000});
  run(Op::Arange, {reals}, {}, ArangeParams<double>{-1, 0.1}, kFloat64);
  for (int i = 0; i < 5000; ++i)
    ASSERT_TRUE(near(reals.get(i), (i - 10) / 10.0, 1e-7 * std::abs(i - 10)));
  const Array integers(kInt64, {3});
  constexpr std::int64_t kStart = (std::int64_t{1} << 60) + 1;
  run(Op::Arange, {integers}, {}, ArangeParams<std::int64_t>{kStart, -3}, kInt64);
  EXPECT_EQ(*static_cast<std::int64_t*>(integers.address(2)), kStart - 6);
}

TEST_P(Generators, AnElementDependsOnlyOnSeedCallAndPosition) {
  const auto draws = [](std::int64_t count, RandomTicket ticket) {
    return std::vector{draw(Op::Uniform, kFloat32, count, ticket),
                       draw(Op::Normal, kFloat32, count, ticket),
                       draw(Op::RandomInt, kFloat32, count, RandomIntParams{ticket, 0, 99}),
                       draw(Op::DropoutMask, kFloat32, count, DropoutParams{ticket, 0.5})};
  };
  const Threads one(1);
  const std::vector<Values> serial = draws(9001, kTicket);
  const Threads three(3);
  std::vector<Values> longer = draws(13000, kTicket);
  const std::vector<Values> next_call = draws(9001, {kTicket.seed, kTicket.call + 1});
  const std::vector<Values> next_seed = draws(9001, {kTicket.seed + 1, kTicket.call});
  for (std::size_t i = 0; i < serial.size(); ++i) {
    longer[i].resize(9001);
    EXPECT_EQ(serial[i], longer[i]);
    EXPECT_NE(serial[i], next_call[i]);
    EXPECT_NE(serial[i], next_seed[i]);
  }
}

TEST_P(Generators, UniformStaysBelowOneInEveryType) {
  for (const ScalarType type : kFloatingTypes) {
    const Values values = draw(Op::Uniform, type, kDraws);
    EXPECT_GE(*std::min_element(values.begin(), values.end()), 0);
    EXPECT_LT(*std::max_element(values.begin(), values.end()), 1);
    EXPECT_NEAR(moment(values, 1), 1.0 / 2, 0.01);
    EXPECT_NEAR(moment(values, 2), 1.0 / 3, 0.01);
  }
}

TEST_P(Generators, NormalHasTheMomentsOfIndependentGaussians) {
  for (const ScalarType type : kFloatingTypes) {
    const Values values = draw(Op::Normal, type, kDraws);
    EXPECT_NEAR(moment(values, 1), 0, 0.035);
    EXPECT_NEAR(moment(values, 2), 1, 0.05);
    EXPECT_NEAR(moment(values, 4), 3, 0.35);
    EXPECT_NEAR(std::inner_product(values.begin() + 1, values.end(), values.begin(), 0.0) / kDraws,
                0, 0.035);
  }
}

TEST_P(Generators, RandomIntCoversItsRangeEvenly) {
  const Values values = draw(Op::RandomInt, kInt64, kDraws, RandomIntParams{kTicket, -2, 3});
  std::map<double, int> counts;
  for (const double value : values) ++counts[value];
  for (const int value : {-2, -1, 0, 1, 2}) EXPECT_NEAR(counts[value], kDraws / 5.0, 280);
  EXPECT_EQ(counts.size(), 5U);
  const Values widest =
      draw(Op::RandomInt, kInt64, kDraws, RandomIntParams{kTicket, INT64_MIN, INT64_MAX});
  EXPECT_NEAR(moment(widest, 2) / 0x1p126, 1.0 / 3, 0.01);
}

TEST_P(Generators, DropoutKeepsTheMean) {
  const Values mask = draw(Op::DropoutMask, kFloat32, kDraws, DropoutParams{kTicket, 0.75});
  const auto kept = std::count(mask.begin(), mask.end(), 4);
  EXPECT_NEAR(kept, kDraws / 4.0, 300);
  EXPECT_EQ(std::count(mask.begin(), mask.end(), 0), kDraws - kept);
  EXPECT_EQ(draw(Op::DropoutMask, kFloat32, 99, DropoutParams{kTicket, 0}), Values(99, 1));
  EXPECT_EQ(draw(Op::DropoutMask, kFloat32, 99, DropoutParams{kTicket, 1}), Values(99, 0));
}

TEST_P(Generators, APermutationHoldsEachNumberOnce) {
  for (const std::int64_t count : {0, 1, 2, 64, 65, 9001}) {
    Values values = draw(Op::Permutation, count < 99 ? kUInt8 : kInt64, count);
    Values ordered(count);
    std::iota(ordered.begin(), ordered.end(), 0);
    EXPECT_TRUE(count <= 2 || values != ordered);
    std::sort(values.begin(), values.end());
    EXPECT_EQ(values, ordered);
  }
}

TEST_P(Generators, EveryPermutationIsAsLikely) {
  std::map<Values, int> counts;
  for (int call = 0; call < 24 * 200; ++call)
    ++counts[draw(Op::Permutation, kInt64, 4, RandomTicket{kTicket.seed, call})];
  EXPECT_EQ(counts.size(), 24U);
  for (const auto& entry : counts) EXPECT_NEAR(entry.second, 200, 70);
}

}  // namespace
}  // namespace accrue::detail::kernel::test
