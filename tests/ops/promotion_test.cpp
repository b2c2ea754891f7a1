// The types of results whose operands differ in type.
#include <cstddef>
#include <cstdint>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;
using Promotion = DeviceTest;

constexpr ScalarType kTypes[] = {kBool,    kUInt8,    kInt8,    kInt32,  kInt64,
                                 kFloat16, kBFloat16, kFloat32, kFloat64};
constexpr std::size_t kCount = std::size(kTypes);

// clang-format off
/// As torch.promote_types, except that int8 with uint8 gives int16 there.
constexpr ScalarType kOfEqualRank[kCount][kCount] = {
    {kBool,     kByte,     kChar,     kInt,      kLong,     kHalf,   kBFloat16, kFloat,  kDouble},
    {kByte,     kByte,     kInt,      kInt,      kLong,     kHalf,   kBFloat16, kFloat,  kDouble},
    {kChar,     kInt,      kChar,     kInt,      kLong,     kHalf,   kBFloat16, kFloat,  kDouble},
    {kInt,      kInt,      kInt,      kInt,      kLong,     kHalf,   kBFloat16, kFloat,  kDouble},
    {kLong,     kLong,     kLong,     kLong,     kLong,     kHalf,   kBFloat16, kFloat,  kDouble},
    {kHalf,     kHalf,     kHalf,     kHalf,     kHalf,     kHalf,   kFloat,    kFloat,  kDouble},
    {kBFloat16, kBFloat16, kBFloat16, kBFloat16, kBFloat16, kFloat,  kBFloat16, kFloat,  kDouble},
    {kFloat,    kFloat,    kFloat,    kFloat,    kFloat,    kFloat,  kFloat,    kFloat,  kDouble},
    {kDouble,   kDouble,   kDouble,   kDouble,   kDouble,   kDouble, kDouble,   kDouble, kDouble}};

/// The column's tensor has no dimensions.
constexpr ScalarType kWithRankZero[kCount][kCount] = {
    {kBool,     kByte,     kChar,     kInt,      kLong,     kHalf,     kBFloat16, kFloat,    kDouble},
    {kByte,     kByte,     kByte,     kByte,     kByte,     kHalf,     kBFloat16, kFloat,    kDouble},
    {kChar,     kChar,     kChar,     kChar,     kChar,     kHalf,     kBFloat16, kFloat,    kDouble},
    {kInt,      kInt,      kInt,      kInt,      kInt,      kHalf,     kBFloat16, kFloat,    kDouble},
    {kLong,     kLong,     kLong,     kLong,     kLong,     kHalf,     kBFloat16, kFloat,    kDouble},
    {kHalf,     kHalf,     kHalf,     kHalf,     kHalf,     kHalf,     kHalf,     kHalf,     kHalf},
    {kBFloat16, kBFloat16, kBFloat16, kBFloat16, kBFloat16, kBFloat16, kBFloat16, kBFloat16, kBFloat16},
    {kFloat,    kFloat,    kFloat,    kFloat,    kFloat,    kFloat,    kFloat,    kFloat,    kFloat},
    {kDouble,   kDouble,   kDouble,   kDouble,   kDouble,   kDouble,   kDouble,   kDouble,   kDouble}};
// clang-format on

ScalarType real_form(ScalarType type) { return isFloatingType(type) ? type : kFloat32; }

void expect_ones(const Tensor& result, ScalarType type) {
  EXPECT_EQ(result.scalar_type(), type);
  EXPECT_THAT(result, IsAll(1));
}

TEST_F(Promotion, TwoTensorsFollowTheTable) {
  for (std::size_t i = 0; i < kCount * kCount; ++i) {
    const ScalarType first = kTypes[i / kCount];
    const ScalarType second = kTypes[i % kCount];
    SCOPED_TRACE(::testing::Message() << first << " and " << second);
    const Tensor a = ones({2}, options(first));
    const Tensor b = ones({2}, options(second));
    const ScalarType type = kOfEqualRank[i / kCount][i % kCount];
    for (const Tensor& result : {a * b, a + zeros_like(b), a[0] * b[0], maximum(a, b), cat({a, b}),
                                 stack({a, b}), where(a == b, a, b)}) {
      expect_ones(result, type);
    }
    expect_ones(a / b, real_form(type));
    expect_ones(a >= b, kBool);
    expect_ones(a * b[0], kWithRankZero[i / kCount][i % kCount]);
    expect_ones(b[0] * a, kWithRankZero[i / kCount][i % kCount]);
  }
}

TEST_F(Promotion, NumberCountsOnlyIfOfAHigherCategory) {
  for (const ScalarType type : kTypes) {
    SCOPED_TRACE(type);
    const Tensor x = ones({2}, options(type));
    expect_ones(x * true, type);
    expect_ones(x * 1, type == kBool ? kInt64 : type);
    expect_ones(x * 1.0, real_form(type));
    expect_ones(x / 1, real_form(type));
    expect_ones(1 / x, real_form(type));
    expect_ones(x.pow(1.5), real_form(type));
    expect_ones(where(x > 0, x, 0.5), real_form(type));
  }
  const Tensor yes = ones({2}, options(kBool));
  expect_ones(where(yes, 1, 0), kInt64);
  expect_ones(where(yes, 1, 0.5), kFloat32);
}

TEST_F(Promotion, RealFunctionsOfIntegersGiveFloat32) {
  for (const ScalarType type : {kBool, kUInt8, kInt8, kInt32, kInt64}) {
    const Tensor zero = zeros({2}, options(type));
    for (const Tensor& result : {exp(zero), cos(zero), sqrt(ones_like(zero)), sigmoid(zero) * 2,
                                 1 - sin(zero), 1 - tanh(zero), 1 - log(ones_like(zero))}) {
      expect_ones(result, kFloat32);
    }
  }
}

TEST_F(Promotion, ReductionsHaveTheirOwnTypes) {
  for (const ScalarType type : kTypes) {
    SCOPED_TRACE(type);
    const Tensor x = ones({1}, options(type));
    expect_ones(x.sum(), isFloatingType(type) ? type : kInt64);
    expect_ones(x.sum(kFloat64), kFloat64);
    expect_ones(x.mean(kFloat32), kFloat32);
    expect_ones(x.max(), type);
    expect_ones(x.all(), type == kUInt8 ? kUInt8 : kBool);
    expect_ones(x.any(0), type == kUInt8 ? kUInt8 : kBool);
    expect_ones(x.softmax(0, kFloat64), kFloat64);
  }
}

TEST_F(Promotion, SumConvertsEachElementFirst) {
  EXPECT_THAT(constant({0.75, 0.75, 1.5}).sum(kInt64), Holds(1));
  EXPECT_THAT(constant({0.5, -0.5}).sum(kBool), Holds(1));
  EXPECT_THAT(constant({200, 100}, kUInt8).sum(), Holds(300));
}

TEST_F(Promotion, IntegersStayExact) {
  const std::int64_t big = (std::int64_t{1} << 60) + 1;
  const Tensor x = indices({big, -3});
  EXPECT_THAT(to_vector<std::int64_t>(x + 2), ElementsAre(big + 2, -1));
  EXPECT_THAT(to_vector<std::int64_t>(x.sub(x, 3)), ElementsAre(-2 * big, 6));
  EXPECT_THAT(to_vector<std::int64_t>(x.abs() * 3), ElementsAre(3 * big, 9));
  EXPECT_THAT(to_vector<std::int64_t>(x.relu()), ElementsAre(big, 0));
  EXPECT_THAT(to_vector<std::int64_t>(indices({3}).pow(39)), ElementsAre(4052555153018976267));
  EXPECT_EQ(x.sum().item<std::int64_t>(), big - 3);
  EXPECT_THAT(x == big - 1, IsAll(0));
  EXPECT_THAT(indices({7, -7}) / 2, Holds({3.5, -3.5}));
}

TEST_F(Promotion, BytesWrapAndBooleansSaturate) {
  const Tensor bytes = constant({200, 1}, kUInt8);
  EXPECT_THAT(bytes + bytes, Holds({144, 2}));
  EXPECT_THAT(-bytes, Holds({56, 255}));
  const Tensor a = constant({true, true, false}, kBool);
  const Tensor b = constant({true, false, false}, kBool);
  EXPECT_THAT(a + b, Holds({1, 1, 0}));
  EXPECT_THAT(a * b, Holds({1, 0, 0}));
}

TEST_F(Promotion, ComparisonRoundsANumberToTheTensorsType) {
  for (const ScalarType type : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    SCOPED_TRACE(type);
    const Tensor tenth = full({2}, 0.1, options(type));
    EXPECT_THAT(tenth == 0.1, IsAll(1));
    EXPECT_THAT(tenth < 0.1, IsAll(0));
    EXPECT_THAT(tenth > 0.1, IsAll(0));
    EXPECT_THAT(tenth == constant(0.1, kFloat64), IsAll(1));
  }
  EXPECT_THAT(indices({1, 2}) < 1.5, Holds({1, 0}));
}

TEST_F(Promotion, NumberOutsideHalfRangeStillScalesHalves) {
  EXPECT_THAT(constant({0.0009765625}, kFloat16) * 1048576, Holds({1024}));
  EXPECT_THAT(constant({1024}, kFloat16) / 1048576, Holds({0.0009765625}));
}

TEST_F(Promotion, InPlaceKeepsTheTargetsType) {
  const Tensor x = constant({1, 2}, kFloat16);
  x.add_(constant({0.5, 0.25}, kFloat64)).mul_(indices({2, 4}));
  EXPECT_EQ(x.scalar_type(), kFloat16);
  EXPECT_THAT(x, Holds({3, 9}));
  EXPECT_THAT(indices({0, 0}).copy_(constant({1.75, -1.75})), Holds({1, -1}));
}

TEST_F(Promotion, GradientHasItsOperandsType) {
  const Tensor half = leaf({1, 2}, kBFloat16);
  const Tensor wide = leaf({3, 4}, kFloat64);
  const Tensor number = leaf(5);
  (cat({half * wide * number, half}).sum() + half.sum(kFloat64) + mse_loss(half, wide)).backward();
  EXPECT_EQ(half.grad().scalar_type(), kBFloat16);
  EXPECT_EQ(number.grad().scalar_type(), kFloat32);
  EXPECT_THAT(half.grad(), Holds({15, 20}));
  EXPECT_THAT(wide.grad(), Holds({7, 12}));
  EXPECT_THAT(number.grad(), Holds(11));
}

TEST_F(Promotion, LayerNormTakesFloat32ParametersForHalfInput) {
  const Tensor x = leaf({{1, 3}}, kBFloat16);
  const Tensor weight = leaf({2, 4});
  const Tensor y = layer_norm(x, {2}, weight, {}, 0);
  EXPECT_EQ(y.scalar_type(), kBFloat16);
  EXPECT_THAT(y, Holds({{-2, 4}}));
  y.sum().backward();
  EXPECT_THAT(weight.grad(), Holds({-1, 1}));
}

}  // namespace
}  // namespace accrue::test
