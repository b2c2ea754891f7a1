// Sums and steps of half-precision parameters.
#include "tests/support/device_test.h"
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class Precisions : public DeviceTest {
 protected:
  /// The mean of `steps` gradients that are all `term`.
  static Tensor mean_of(const Tensor& term, int steps, Precision precision) {
    const Tensor w = zeros_like(term).requires_grad_();
    Accumulator acc({w}, {.steps = steps, .precision = precision});
    for (int i = 0; i < steps; ++i) acc.backward((w * term).sum());
    return w.grad();
  }
};

TEST_F(Precisions, NativeBfloat16StallsAndTheOthersDoNot) {
  const Tensor one = ones({4}, options(kBFloat16));
  EXPECT_THAT(mean_of(one, 512, Precision::Native), IsAll(256.0 / 512));
  const Tensor wide = mean_of(one, 512, Precision::Float32);
  EXPECT_THAT(wide, IsAll(1));
  EXPECT_EQ(wide.dtype(), kFloat32);
  const Tensor compensated = mean_of(one, 512, Precision::Kahan);
  EXPECT_THAT(compensated, IsAll(1));
  EXPECT_EQ(compensated.dtype(), kBFloat16);
}

TEST_F(Precisions, MeanOfEqualGradientsIsThatGradientThoughSeedsAreRounded) {
  // Each second seed is just under halfway to the type's next number after 1, and rounds to 1.
  for (const auto& [type, second] : {std::pair(kBFloat16, 1003.0), std::pair(kFloat16, 1000.4)}) {
    const Tensor w = zeros({3}, options(type)).requires_grad_();
    Accumulator acc({w}, {.steps = 2});
    acc.backward(w.sum(), 1000);
    EXPECT_TRUE(acc.backward(w.sum(), second));
    EXPECT_THAT(w.grad(), IsAll(1)) << type;
  }
}

TEST_F(Precisions, KahanKeepsTermsBelowTheSpacingOfEveryType) {
  const std::pair<ScalarType, int> digits[] = {
      {kBFloat16, 8}, {kFloat16, 11}, {kFloat32, 24}, {kFloat64, 53}};
  for (const auto& [type, bits] : digits) {
    // The product would go straight into grad() if it could.
    const Tensor w = zeros({19, 2}, options(type)).t().requires_grad_();
    Accumulator acc({w}, {.steps = 16, .precision = Precision::Kahan});
    for (int i = 0; i < 16; ++i) {
      const double term = i == 0 ? 1 : i > 8 ? 0 : std::ldexp(1, -bits - 1);
      acc.backward(mm(full({1, 2}, term, options(type)), w).sum());
    }
    EXPECT_THAT(w.grad(), IsAll((1 + std::ldexp(8, -bits - 1)) / 16)) << type;
  }
}

TEST_F(Precisions, StochasticRoundingGoesToANeighbourWithTheRightChance) {
  constexpr int kCount = 4000;
  const struct {
    ScalarType type;
    double start, spacing;
  } cases[] = {{kBFloat16, 1, 0x1p-7},
               {kBFloat16, -64, -0.5},
               {kFloat16, 1, 0x1p-10},
               {kFloat16, -1024, -1}};
  for (const auto& [type, start, spacing] : cases) {
    const Tensor w = zeros({kCount}, options(type)).requires_grad_();
    Accumulator acc({w}, {.steps = 3, .precision = Precision::Stochastic});
    acc.backward((w * start).sum());
    acc.backward((w * (spacing / 4)).sum());
    const Tensor sums = w.grad().to(kFloat64);
    const auto up = sums.eq(start + spacing).sum().item<double>();
    EXPECT_EQ(up + sums.eq(start).sum().item<double>(), kCount);
    EXPECT_NEAR(up, kCount / 4.0, 4 * std::sqrt(kCount * 3.0 / 16)) << type << ' ' << start;
  }
}

TEST_F(Precisions, StochasticSumIsUnbiasedRepeatableAndLeavesRandomNumbersAlone) {
  const Tensor one = ones({200}, options(kBFloat16));
  const Tensor next_draw = rand({3});
  manual_seed(0);
  const Tensor mean = mean_of(one, 512, Precision::Stochastic);
  EXPECT_TRUE(rand({3}).equal(next_draw));
  // 256 sums of spacing 2 add a variance of 1 each: a deviation of 16 / 512, over 200 elements.
  EXPECT_NEAR(mean.to(kFloat64).mean().item<double>(), 1, 4 * 16.0 / 512 / std::sqrt(200));
  EXPECT_TRUE(mean.equal(mean_of(one, 512, Precision::Stochastic)));
}

TEST_F(Precisions, CarefulSumsKeepExactResultsAndNoticeOverflow) {
  for (const Precision precision : {Precision::Kahan, Precision::Stochastic}) {
    const Warnings warnings;
    const Tensor exact = constant({0.0, 0x1p-24, -0x1p-20, 3.0}, kFloat16);
    EXPECT_THAT(mean_of(exact, 4, precision), IsCloseTo(exact, 0));
    for (const double term : {40000.0, double{NAN}, double{INFINITY}}) {
      EXPECT_FALSE(mean_of(constant({term}, kFloat16), 3, precision).defined());
    }
  }
}

TEST_F(Precisions, MasterWeightsKeepStepsBelowTheSpacing) {
  for (const bool sparse : {false, true}) {
    const Tensor w = leaf({{1}, {1}}, kBFloat16);
    optim::SGD sgd({w}, 0x1p-12);
    const auto steps = [&](int count) {
      for (int i = 0; i < count; ++i) {
        sgd.zero_grad();
        embedding(w, indices({0, 1}), -1, false, sparse).sum().backward();
        sgd.step();
      }
    };
    steps(7);
    EXPECT_THAT(w, IsAll(1));
    // An element that the program sets starts afresh, and the other keeps what it has gathered.
    w.detach()[0].fill_(0.75);
    steps(7);
    EXPECT_THAT(w, Holds({{0.75}, {1 - 0x1p-8}}));
  }
}

TEST_F(Precisions, TwoLeavesOverOneMemoryBothStep) {
  const Tensor a = leaf(1, kBFloat16);
  const Tensor b = a.detach().requires_grad_();
  (a * 2 + b).backward();
  optim::SGD({a, b}, 0.125).step();
  EXPECT_THAT(a, IsAll(0.625));
}

}  // namespace
}  // namespace accrue::test
