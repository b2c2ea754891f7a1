// Each map's arithmetic, against libm in long double.
#include <bit>
#include <cmath>
#include <limits>

#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

using Real = long double;
constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();
constexpr std::int64_t kHighest = std::numeric_limits<std::int64_t>::max();

const std::vector<double> kEdges = {0.0,  -0.0,  1,    -1,   0.5,    -2.5, 3,     1e-42, -1e-42,
                                    3e38, -3e38, 88.7, 88.8, -103.5, kInf, -kInf, kNan};

/// Floats of every exponent, a close grid where activations bend, and the edges.
std::vector<double> whole_range() {
  std::vector<double> values = kEdges;
  for (std::uint32_t i = 0; i < 4000; ++i) values.push_back(std::bit_cast<float>(i * 1073741U));
  for (int i = -2000; i < 2000; ++i) values.push_back(static_cast<float>(i * 0.00731));
  return values;
}

Real logistic(Real x) { return 1 / (1 + std::exp(-x)); }
Real cdf(Real x) { return std::erfc(-x / std::sqrt(2.0L)) / 2; }
Real pdf(Real x) { return std::exp(-x * x / 2) / std::sqrt(2 * std::acos(-1.0L)); }
Real gelu_tanh(Real x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::acos(-1.0L)) * (x + 0.044715L * x * x * x)));
}

class MapValues : public KernelTest {
 protected:
  /// The error allowed is `ulps` of the result, or of `floor` if that is more.
  static void check(Op op, const std::vector<std::vector<double>>& inputs,
                    Real (*exact)(Real, Real), double ulps, double floor = 0,
                    const std::vector<ScalarType>& types = {kFloat32, kFloat64},
                    const std::vector<Operand>& constants = {}) {
    SCOPED_TRACE(testing::Message() << "operation " << static_cast<int>(op));
    const Sizes sizes{std::ssize(inputs[0])};
    for (const ScalarType type : types) {
      Array a(type, sizes);
      Array b(type, sizes);
      Array out(type, sizes);
      std::vector<Operand> reads{a.assign(inputs[0])};
      b.assign(inputs.back());
      if (inputs.size() == 2) reads.push_back(b);
      reads.insert(reads.end(), constants.begin(), constants.end());
      if (op == Op::Add) reads.push_back(constant_operand(-2));
      run(op, {out}, reads, {}, type);
      const double smallest = std::max(floor, type == kFloat32 ? 0x1p-126 : 0x1p-1022);
      for (std::int64_t i = 0; i < out.count(); ++i) {
        const double expected = rounded(type, static_cast<double>(exact(a.get(i), b.get(i))));
        ASSERT_TRUE(near(out.get(i), expected,
                         ulps * epsilon(type) * std::max(std::abs(expected), smallest)))
            << toString(type) << " at " << a.get(i) << ", " << b.get(i);
      }
    }
  }

  static Sizes integers(Op op, const std::vector<Sizes>& inputs) {
    std::vector<Array> arrays;
    for (const Sizes& values : inputs) {
      const Array& array = arrays.emplace_back(kInt64, Sizes{std::ssize(values)});
      std::copy(values.begin(), values.end(), static_cast<std::int64_t*>(array.address(0)));
    }
    const Array out(kInt64, arrays[0].sizes());
    std::vector<Operand> reads(arrays.begin(), arrays.end());
    if (op == Op::Add) reads.push_back(integer_constant(-3));
    run(op, {out}, reads, {}, kInt64);
    const auto* first = static_cast<const std::int64_t*>(out.address(0));
    return {first, first + out.count()};
  }
};
ACCRUE_TEST_EVERY_TARGET(MapValues);

#define OF(expression) \
  []([[maybe_unused]] Real x, [[maybe_unused]] Real y) -> Real { return expression; }

TEST_P(MapValues, ElementaryFunctionsAreWithinAFewUlpsEverywhere) {
  const auto all = whole_range();
  check(Op::Exp, {all}, OF(std::exp(x)), 2);
  check(Op::Log, {all}, OF(std::log(x)), 2);
  check(Op::Sqrt, {all}, OF(std::sqrt(x)), 1);
  check(Op::Sin, {all}, OF(std::sin(x)), 1);
  check(Op::Cos, {all}, OF(std::cos(x)), 1);
  check(Op::Erf, {all}, OF(std::erf(x)), 2);
  check(Op::Tanh, {all}, OF(std::tanh(x)), 2);
  check(Op::Sigmoid, {all}, OF(logistic(x)), 3);
}

TEST_P(MapValues, SiluIsAccurate) {
  const auto all = whole_range();
  const std::vector<double> twos(all.size(), 2);
  check(Op::Silu, {all}, OF(x * logistic(x)), 4, 0.1);
  check(Op::SiluGrad, {twos, all}, OF(x * logistic(y) * (1 + y * logistic(-y))), 4, 1);
}

TEST_P(MapValues, GeluIsAccurateAndTendsToItsLimits) {
  const auto all = whole_range();
  const std::vector<double> twos(all.size(), 2);
  const auto gelu = OF(std::isinf(x) ? std::max(x, 0.0L) : x * cdf(x));
  check(Op::Gelu, {all}, gelu, 6, 0x1p-122, {kFloat32});
  check(Op::Gelu, {all}, gelu, 6, 0.1);
  check(Op::GeluTanh, {all}, OF(std::isinf(x) ? std::max(x, 0.0L) : gelu_tanh(x)), 4, 0.1);
  check(Op::GeluGrad, {twos, all}, OF(x * (std::isinf(y) ? y > 0 : cdf(y) + y * pdf(y))), 4, 1);
  // A central difference, so that the formula is checked and not repeated.
  check(Op::GeluTanhGrad, {twos, all},
        OF(x * (std::abs(y) > 30 ? y > 0 : (gelu_tanh(y + 1e-6L) - gelu_tanh(y - 1e-6L)) / 2e-6L)),
        4, 1, {kFloat32});
}

TEST_P(MapValues, SimpleMapsHandleEveryPairOfEdgeValues) {
  std::vector<std::vector<double>> pairs(2);
  for (const double a : kEdges) {
    pairs[0].insert(pairs[0].end(), kEdges.size(), a);
    pairs[1].insert(pairs[1].end(), kEdges.begin(), kEdges.end());
  }
  check(Op::Mul, pairs, OF(x * y), 1);
  check(Op::Div, pairs, OF(x / y), 1);
  check(Op::Pow, pairs, OF(std::pow(x, y)), 1);
  check(Op::Maximum, pairs, OF(std::isunordered(x, y) ? kNan : std::max(x, y)), 0);
  check(Op::Minimum, pairs, OF(std::isunordered(x, y) ? kNan : std::min(x, y)), 0);
  check(Op::Equal, pairs, OF(x == y), 0);
  check(Op::NotEqual, pairs, OF(x != y), 0);
  check(Op::Less, pairs, OF(x < y), 0);
  check(Op::LessEqual, pairs, OF(x <= y), 0);
  check(Op::ReluGrad, pairs, OF(y <= 0 ? 0 : x), 0);
  check(Op::Where, pairs, OF(x != 0 ? y : 7), 0, 0, {kFloat32, kFloat64}, {constant_operand(7)});
  check(Op::Neg, {kEdges}, OF(-x), 0);
  check(Op::Abs, {kEdges}, OF(std::abs(x)), 0);
  check(Op::Sign, {kEdges}, OF((x > 0) - (x < 0)), 0);
  check(Op::Relu, {kEdges}, OF(x < 0 ? 0 : x), 0);
  check(Op::IsFinite, {kEdges}, OF(std::isfinite(x)), 0);
}

TEST_P(MapValues, AddAndGradientsFollowTheirFormulas) {
  const std::vector<std::vector<double>> pairs{{3, -0.5, 7, kInf, 1},
                                               {0.25, 0.75, -0.125, 0.5, kNan}};
  check(Op::Add, pairs, OF(x - 2 * y), 0);
  check(Op::TanhGrad, pairs, OF(x * (1 - y * y)), 0);
  check(Op::SigmoidGrad, pairs, OF(x * y * (1 - y)), 0);
}

TEST_P(MapValues, ConstantExponentsAgreeWithPow) {
  static double exponent;
  for (const double power : {1.0, 2.0, 3.0, 0.5, -0.5, -1.0, -2.0, 0.0, 1.25}) {
    exponent = power;
    SCOPED_TRACE(power);
    check(Op::Pow, {kEdges}, OF(std::pow(x, Real{exponent})), 2, 0, {kFloat32, kFloat64},
          {constant_operand(power)});
  }
  check(Op::Pow, {kEdges}, OF(x * x), 1, 0, {kFloat32}, {integer_constant(2)});
}

#undef OF

TEST_P(MapValues, OddFunctionsKeepTheSignOfZero) {
  for (const Op op : {Op::Tanh, Op::Erf, Op::Sin, Op::Sqrt, Op::Gelu}) {
    const Array out(kFloat32, {2});
    run(op, {out}, {Array(kFloat32, {2}).assign({0.0, -0.0})});
    EXPECT_FALSE(std::signbit(out.get(0)));
    EXPECT_TRUE(std::signbit(out.get(1)));
  }
}

TEST_P(MapValues, IntegersAreExactAndWrap) {
  constexpr std::int64_t kBig = (std::int64_t{1} << 60) + 1;
  EXPECT_EQ(integers(Op::Add, {{kBig, kLowest}, {2, 1}}), (Sizes{kBig - 6, kHighest - 2}));
  EXPECT_EQ(integers(Op::Mul, {{kBig, kBig}, {3, 16}}), (Sizes{3 * kBig, 16}));
  EXPECT_EQ(integers(Op::Pow, {{3, -2, 0, 2, -1, -1, 1}, {39, 3, 0, -1, -3, -4, -5}}),
            (Sizes{4052555153018976267, -8, 1, 0, -1, 1, 1}));
  EXPECT_EQ(integers(Op::Neg, {{kBig, kLowest}}), (Sizes{-kBig, kLowest}));
  EXPECT_EQ(integers(Op::Abs, {{-kBig, 4}}), (Sizes{kBig, 4}));
  EXPECT_EQ(integers(Op::Sign, {{-kBig, 0, 4}}), (Sizes{-1, 0, 1}));
  EXPECT_EQ(integers(Op::Relu, {{-kBig, kBig}}), (Sizes{0, kBig}));
  EXPECT_EQ(integers(Op::IsFinite, {{kLowest, 0}}), (Sizes{1, 1}));
  const std::vector<Sizes> close{{kBig, kBig, kBig}, {kBig - 1, kBig, kBig + 1}};
  EXPECT_EQ(integers(Op::Maximum, close), (Sizes{kBig, kBig, kBig + 1}));
  EXPECT_EQ(integers(Op::Minimum, close), (Sizes{kBig - 1, kBig, kBig}));
  EXPECT_EQ(integers(Op::Equal, close), (Sizes{0, 1, 0}));
  EXPECT_EQ(integers(Op::NotEqual, close), (Sizes{1, 0, 1}));
  EXPECT_EQ(integers(Op::Less, close), (Sizes{0, 0, 1}));
  EXPECT_EQ(integers(Op::LessEqual, close), (Sizes{0, 1, 1}));
  EXPECT_EQ(integers(Op::Where, {{0, -1}, {1, kBig}, {kBig, 2}}), (Sizes{kBig, kBig}));
}

TEST_P(MapValues, FloatingMapsRefuseToComputeInIntegers) {
  const Array out(kInt64, {1});
  EXPECT_EQ(try_run(Op::Exp, {out}, {integer_constant(1)}, {}, kInt64).code, Status::Unsupported);
}

TEST_P(MapValues, AFewElementsGetTheSameBitsAsMany) {
  std::vector<double> left, right;
  for (const double a : kEdges) {
    left.insert(left.end(), kEdges.size(), a);
    right.insert(right.end(), kEdges.begin(), kEdges.end());
  }
  const Sizes few{std::ssize(kEdges)}, many{std::ssize(left)};
  for (const Op op : {Op::Add, Op::Mul, Op::Div, Op::Maximum, Op::Minimum, Op::ReluGrad,
                      Op::TanhGrad, Op::SigmoidGrad, Op::Less}) {
    Array a(kFloat32, many), b(kFloat32, many), whole(kFloat32, many);
    run(op, {whole}, {a.assign(left), b.assign(right), constant_operand(0.3)});
    for (std::int64_t row = 0; row < few[0]; ++row) {
      Array x(kFloat32, few), y(kFloat32, few), part(kFloat32, few);
      run(op, {part},
          {x.assign(std::vector(kEdges.size(), kEdges[row])), y.assign(kEdges),
           constant_operand(0.3)});
      for (std::int64_t i = 0; i < few[0]; ++i) {
        const double expected = whole.get(row * few[0] + i);
        const double actual = part.get(i);
        EXPECT_TRUE(std::isnan(expected)
                        ? std::isnan(actual)
                        : actual == expected && std::signbit(actual) == std::signbit(expected))
            << "operation " << static_cast<int>(op) << " of " << kEdges[row] << ", " << kEdges[i];
      }
    }
  }
}

}  // namespace
}  // namespace accrue::detail::kernel::test
