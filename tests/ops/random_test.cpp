// Random tensors and dropout. Seeds are fixed, and bounds are five standard errors wide.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <vector>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using Random = DeviceTest;

constexpr std::int64_t kSamples = 20000;

/// Expects a share `chance` of the values to pass `test`.
template <class Test>
void expect_share(const std::vector<double>& values, double chance, Test test) {
  const auto count = static_cast<double>(values.size());
  EXPECT_NEAR(std::count_if(values.begin(), values.end(), test) / count, chance,
              5 * std::sqrt(chance * (1 - chance) / count));
}

TEST_F(Random, RandIsUniformAndBelowOne) {
  for (const ScalarType type : {kFloat16, kBFloat16, kFloat32, kFloat64}) {
    SCOPED_TRACE(type);
    const std::vector<double> values = to_vector<double>(rand({kSamples}, options(type)));
    for (const double edge : {0.0, 0.125, 0.5, 0.875, 1.0}) {
      expect_share(values, edge, [&](double x) { return x < edge; });
    }
  }
}

TEST_F(Random, RandnIsNormal) {
  for (const ScalarType type : {kBFloat16, kFloat32, kFloat64}) {
    SCOPED_TRACE(type);
    const std::vector<double> values = to_vector<double>(randn({kSamples}, options(type)));
    for (const double edge : {-3.0, -2.0, -1.0, 0.0, 0.5, 1.5, 2.5, HUGE_VAL}) {
      expect_share(values, std::erfc(-edge / std::sqrt(2)) / 2, [&](double x) { return x < edge; });
    }
  }
}

TEST_F(Random, NeighboursAndSuccessiveCallsAreUncorrelated) {
  const Tensor first = randn({kSamples + 1}, options());
  const Tensor head = first.narrow(0, 0, kSamples);
  for (const Tensor& other : {first.narrow(0, 1, kSamples), randn_like(head)}) {
    EXPECT_THAT((head * other).mean(), Holds(0, 5 / std::sqrt(kSamples)));
  }
}

TEST_F(Random, RandintCoversItsRangeEvenly) {
  const std::vector<double> values = to_vector<double>(randint(-2, 3, {kSamples}, options(kInt64)));
  for (int each = -3; each <= 3; ++each) {
    expect_share(values, std::abs(each) < 3 ? 0.2 : 0, [&](double x) { return x == each; });
  }
  // Taking 64 bits modulo this range would favour its first third.
  const std::int64_t third = std::int64_t{1} << 62;
  expect_share(to_vector<double>(randint(INT64_MIN, third, {kSamples}, options(kInt64))), 1.0 / 3,
               [](double x) { return x < -0x1p62; });
}

TEST_F(Random, RandpermGivesEachOrderEquallyOften) {
  std::vector<double> orders;
  for (int i = 0; i < 1200; ++i) {
    const std::vector<int> order = to_vector<int>(randperm(3, options(kInt64)));
    orders.push_back(order[0] * 100 + order[1] * 10 + order[2]);
  }
  for (const int order : {12, 21, 102, 120, 201, 210}) {
    expect_share(orders, 1.0 / 6, [&](double x) { return x == order; });
  }
}

TEST_F(Random, RandpermHoldsEachNumberOnce) {
  for (const int n : {0, 1, 1000}) {
    std::vector<int> values = to_vector<int>(randperm(n, options()));
    std::sort(values.begin(), values.end());
    std::vector<int> expected(n);
    std::iota(expected.begin(), expected.end(), 0);
    EXPECT_EQ(values, expected);
  }
}

TEST_F(Random, SeedFixesTheNumbersOnEveryDevice) {
  const auto draw = [](std::uint64_t seed, Device where) {
    manual_seed(seed);
    const TensorOptions there = TensorOptions(kFloat32).device(where);
    return to_vector<float>(cat({rand({9}, there), randint(1000, {9}, there), randperm(9, there),
                                 dropout(ones({9}, there), 0.5, true)}));
  };
  EXPECT_EQ(draw(7, device()), draw(7, kCPU));
  EXPECT_NE(draw(7, device()), draw(8, device()));
  EXPECT_NE(draw(7, device()), draw(7 + (std::uint64_t{1} << 32), device()));
}

TEST_F(Random, DropoutScalesSurvivorsAndTheirGradients) {
  const Tensor x = full({kSamples}, 3, options()).requires_grad_();
  const Tensor y = dropout(x, 0.25, true);
  const std::vector<double> values = to_vector<double>(y);
  expect_share(values, 0.25, [](double each) { return each == 0; });
  expect_share(values, 0.75, [](double each) { return std::abs(each - 4) < 1e-6; });
  y.sum().backward();
  EXPECT_THAT(x.grad(), IsCloseTo(y / 3));
}

TEST_F(Random, DropoutRoundsHalvesOnce) {
  // With the scale rounded first, this would be 15.75 and not 15.6875.
  EXPECT_THAT(dropout(full({64}, 11, options(kBFloat16)), 0.3, true).max(), Holds(11 / 0.7));
}

TEST_F(Random, AttentionDropsWeightsAfterNormalisingThem) {
  const Tensor query = zeros({kSamples / 4, 1}, options());
  const Tensor weights =
      scaled_dot_product_attention(query, zeros({4, 1}, options()), eye(4, options()), {}, 0.5);
  for (const double value : {0.0, 0.5}) {
    expect_share(to_vector<double>(weights), 0.5, [&](double x) { return x == value; });
  }
}

TEST_F(Random, DropoutHasSecondDerivatives) {
  const auto same_mask_each_time = [](const std::vector<Tensor>& x) {
    manual_seed(3);
    return dropout(x[0].t(), 0.4, true).pow(3);
  };
  EXPECT_TRUE(autograd::gradcheck(same_mask_each_time, {random_leaf({3, 4}, kFloat64)}));
  EXPECT_TRUE(autograd::gradgradcheck(same_mask_each_time, {random_leaf({3, 4}, kFloat64)}));
}

}  // namespace
}  // namespace accrue::test
