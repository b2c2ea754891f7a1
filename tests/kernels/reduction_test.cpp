// Reductions, against plain loops.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "kernels/families/reductions.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

using Values = std::vector<double>;

class Reduction : public KernelTest {
 protected:
  /// Runs every reduction on small integers, whose sums are exact.
  static void check_all(Array& in, const Sizes& sizes, const Sizes& strides, ScalarType compute) {
    Array out(kFloat64, sizes, strides);
    const Array positions(kInt64, sizes);
    std::mt19937 engine(in.count());
    std::vector<Values> groups(out.count());
    for (std::int64_t i = 0; i < in.count(); ++i) in.set(i, static_cast<double>(engine() % 9));
    for (std::int64_t i = 0; i < in.count(); ++i)
      groups[broadcast_position(i, in.sizes(), sizes)].push_back(in.get(i));
    const auto expect = [&](const Array& actual, double tolerance, double (*exact)(const Values&)) {
      for (std::int64_t i = 0; i < out.count(); ++i) {
        const double expected = exact(groups[i]);
        ASSERT_TRUE(near(actual.get(i), expected, tolerance * expected)) << "output " << i;
      }
    };
#define OF(expression) [](const Values& v) -> double { return expression; }
    run(Op::Sum, {out}, {in}, SumParams(), compute);
    expect(out, 0, OF(std::accumulate(v.begin(), v.end(), 0.0)));
    run(Op::All, {out}, {in}, {}, compute);
    expect(out, 0, OF(std::count(v.begin(), v.end(), 0) == 0));
    run(Op::Any, {out}, {in}, {}, compute);
    expect(out, 0, OF(std::count(v.begin(), v.end(), 0) < std::ssize(v)));
    if (in.count() != 0) {
      run(Op::Max, {out, positions}, {in}, {}, compute);
      expect(out, 0, OF(*std::max_element(v.begin(), v.end())));
      expect(positions, 0, OF(std::max_element(v.begin(), v.end()) - v.begin()));
    }
    if (compute == kInt64) return;
    run(Op::Norm, {out}, {in}, SumParams(), compute);
    expect(out, epsilon(compute),
           OF(std::sqrt(std::inner_product(v.begin(), v.end(), v.begin(), 0.0))));
    run(Op::Sum, {out.assign(Values(out.count(), 10))}, {in},
        SumParams{.divisor = 4, .accumulate = true}, compute);
    expect(out, 0, OF(10 + std::accumulate(v.begin(), v.end(), 0.0) / 4));
#undef OF
  }
};
ACCRUE_TEST_EVERY_TARGET(Reduction);

TEST_P(Reduction, AnyDimensionsOfAnyLayoutAndTypeReduce) {
  std::mt19937 engine(2);
  for (int trial = 0; trial < 300; ++trial) {
    SCOPED_TRACE(trial);
    const Sizes sizes = random_sizes(engine);
    Sizes kept = sizes;
    for (std::int64_t& size : kept) size = engine() % 2 == 0 ? 1 : size;
    Array in(trial % 2 == 0 ? kFloat32 : kAllTypes[engine() % kScalarTypeCount], sizes,
             random_strides(engine, sizes));
    const ScalarType computes[] = {kFloat32, kFloat32, kFloat32, kFloat64, kInt64};
    check_all(in, kept, random_strides(engine, kept), computes[trial % 5]);
  }
}

TEST_P(Reduction, LongAndWideSumsAreSplitWithoutLoss) {
  const Threads threads(3);
  const std::vector<std::pair<Sizes, Sizes>> shapes = {{{70001}, {1}},
                                                       {{7001, 10}, {1, 10}},
                                                       {{7001, 10}, {7001, 1}},
                                                       {{2, 70001}, {2, 1}},
                                                       {{270, 530}, {1, 530}}};
  for (const auto& [sizes, kept] : shapes) {
    Array in(sizes[0] % 2 == 0 ? kBFloat16 : kFloat32, sizes);
    check_all(in, kept, {}, kFloat32);
  }
}

TEST_P(Reduction, SumsHaveTheSameBitsAtAnyThreadCount) {
  Array in(kFloat32, {1500, 130});
  in.randomize(3);
  for (const Sizes& sizes : {Sizes{1, 1}, Sizes{1, 130}, Sizes{1500, 1}}) {
    const auto sum_with = [&](int count) {
      const Threads threads(count);
      const Array out(kFloat32, sizes);
      run(Op::Sum, {out}, {in}, SumParams());
      return out.bytes();
    };
    EXPECT_EQ(sum_with(1), sum_with(2));
    EXPECT_EQ(sum_with(1), sum_with(5));
  }
}

TEST_P(Reduction, ErrorGrowsSlowlyWithLength) {
  constexpr std::int64_t kLength = std::int64_t{1} << 25;
  const Sizes sizes{kLength, 2};
  const Sizes strides{0, 1};
  Array row(kFloat32, {1, 2});
  Operand in = row.assign({1, 0.1});
  in.sizes = sizes.data();
  in.strides = strides.data();
  in.count = 2 * kLength;
  in.kind = Operand::Kind::Strided;
  const Array out(kFloat32, {1, 2});
  run(Op::Sum, {out}, {in}, SumParams());
  EXPECT_EQ(out.get(0), kLength);
  EXPECT_NEAR(out.get(1) / kLength, 0.1, 1e-6);
}

TEST_P(Reduction, TheMeanOfNothingIsNan) {
  const Array out(kFloat32, {1});
  run(Op::Sum, {out}, {Array(kFloat32, {0})}, SumParams{.divisor = 0});
  EXPECT_TRUE(std::isnan(out.get(0)));
}

TEST_P(Reduction, MaxFindsTheFirstNanAndCopesWithInfinities) {
  Array in(kFloat32, {1300});
  const Array value(kFloat32, {1});
  const Array position(kInt64, {1});
  run(Op::Max, {value, position}, {in.assign(Values(1300, -kInf))});
  EXPECT_EQ(value.get(0), -kInf);
  EXPECT_EQ(position.get(0), 0);
  in.set(3, kInf);
  for (const int at : {1299, 700, 5}) {
    in.set(at, std::nan(""));
    run(Op::Max, {Operand(), position}, {in});
    run(Op::Max, {value, Operand()}, {in});
    EXPECT_EQ(position.get(0), at);
    EXPECT_TRUE(std::isnan(value.get(0)));
  }
}

TEST_P(Reduction, TinyNumbersAndNanAreTrue) {
  const Array out(kBool, {1});
  run(Op::All, {out}, {Array(kFloat64, {2}).assign({1e-300, std::nan("")})});
  EXPECT_EQ(out.get(0), 1);
}

}  // namespace
}  // namespace accrue::detail::kernel::test
