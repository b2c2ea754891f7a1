// Ties, zeros, infinities and NaN: where finite differences say nothing.
#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using SpecialValues = DeviceTest;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

Tensor gradient(const Tensor& y, const Tensor& x, bool create_graph = false) {
  return autograd::grad({y.sum()}, {x}, {}, true, create_graph)[0];
}

TEST_F(SpecialValues, TiesShareTheGradientOfMax) {
  const Tensor x = leaf({{3, 1, 3}, {3, 3, 2}});
  EXPECT_THAT(gradient(x.max(), x), Holds({{0.25, 0.0, 0.25}, {0.25, 0.25, 0.0}}));
  EXPECT_THAT(gradient(maximum(x[0], x[1]), x), Holds({{0.5, 0.0, 1.0}, {0.5, 1.0, 0.0}}));
  EXPECT_THAT(gradient(minimum(x[0], x[1]), x), Holds({{0.5, 1.0, 0.0}, {0.5, 0.0, 1.0}}));
  EXPECT_THAT(gradient((-x).norm(kInf, {1}), x), Holds({{0.5, 0.0, 0.5}, {0.5, 0.5, 0.0}}));
}

TEST_F(SpecialValues, FirstOfATieWinsAlongADimension) {
  const Tensor x = leaf({{1, 3, 3}, {3, 3, 2}});
  const auto [values, positions] = x.max(1);
  EXPECT_THAT(positions, Holds({1, 0}));
  EXPECT_THAT(gradient(values, x), Holds({{0, 1, 0}, {1, 0, 0}}));
  EXPECT_THAT(x.t().argmax(), Holds(1));
  EXPECT_THAT(full({3}, -kInf, options()).argmax(), Holds(0));
}

TEST_F(SpecialValues, NanIsTheGreatest) {
  const Tensor x = leaf({1.0, kNan, kInf, kNan});
  EXPECT_THAT(x.max(), Holds(kNan));
  EXPECT_THAT(x.argmax(), Holds(1));
  EXPECT_THAT(x.norm(-kInf), Holds(kNan));
  EXPECT_THAT(gradient(x.max(), x), Holds({0.0, 0.5, 0.0, 0.5}));
  EXPECT_THAT(maximum(x, constant(2)), Holds({2.0, kNan, kInf, kNan}));
  EXPECT_THAT(minimum(constant(2), x), Holds({1.0, kNan, 2.0, kNan}));
  EXPECT_THAT(x.relu(), Holds({1.0, kNan, kInf, kNan}));
}

TEST_F(SpecialValues, CornersHaveZeroGradient) {
  const Tensor x = leaf({0, 0});
  for (const Tensor& y : {x.abs(), x.relu(), x.sign(), x.pow(0), x.pow(zeros_like(x)),
                          pow(zeros_like(x), x + 2), pow(0, x + 2), pow(0, x)}) {
    EXPECT_THAT(gradient(y, x), IsAll(0));
  }
}

TEST_F(SpecialValues, NormOfZeroHasZeroGradient) {
  const Tensor x = leaf({{0, 0}, {0, -2}});
  for (const double p : {0.5, 1.0, 1.5, 2.0, 3.0, kInf}) {
    SCOPED_TRACE(p);
    EXPECT_THAT(gradient(x.norm(p, {1}), x), Holds({{0, 0}, {0, -1}}, 1e-6));
  }
  EXPECT_THAT(x.norm(-1), Holds(0));
  EXPECT_THAT(gradient(x.norm(-1), x), IsAll(0));
  EXPECT_THAT(x.norm(0, {1}), Holds({0, 1}));
}

TEST_F(SpecialValues, NormOfZeroHasZeroSecondDerivative) {
  const Tensor x = leaf({0, 0});
  for (const double p : {1.5, 2.0, 3.0}) {
    EXPECT_THAT(gradient(gradient(x.norm(p), x, true), x), IsAll(0)) << p;
  }
}

TEST_F(SpecialValues, WhereKeepsTheOtherBranchOut) {
  const Tensor x = leaf({1.0, kNan});
  const Tensor y = where(x.isfinite(), x, 0);
  EXPECT_THAT(y, Holds({1, 0}));
  EXPECT_THAT(gradient(y * constant({2.0, kInf}), x), Holds({2, 0}));
}

TEST_F(SpecialValues, ActivationsSaturate) {
  const Tensor x = leaf({-1e4, 1e4});
  EXPECT_THAT(x.sigmoid(), Holds({0, 1}));
  EXPECT_THAT(x.tanh(), Holds({-1, 1}));
  EXPECT_THAT(x.exp(), Holds({0.0, kInf}));
  EXPECT_THAT(gradient(x.sigmoid() + x.tanh(), x), IsAll(0));
  for (const char* form : {"none", "tanh"}) {
    EXPECT_THAT(gelu(x, form), Holds({0.0, 1e4}));
    EXPECT_THAT(gradient(gelu(x, form), x), Holds({0, 1}));
  }
  EXPECT_THAT(constant({0, -1}).log(), Holds({-kInf, kNan}));
  EXPECT_THAT(constant({1, -1, 0}) / 0, Holds({kInf, -kInf, kNan}));
}

TEST_F(SpecialValues, SoftmaxTakesLargeAndMaskedScores) {
  const Tensor x = leaf({{1e30, 1e30, -kInf}, {-kInf, -kInf, -kInf}});
  EXPECT_THAT(x.softmax(1), Holds({{0.5, 0.5, 0.0}, {kNan, kNan, kNan}}));
  EXPECT_THAT(x[0].log_softmax(0), Holds({-std::log(2), -std::log(2), -kInf}, 1e-6));
  EXPECT_THAT(gradient(x[0].log_softmax(0)[0], x)[0], Holds({0.5, -0.5, 0.0}, 1e-6));
}

TEST_F(SpecialValues, LayerNormSurvivesALargeMean) {
  EXPECT_THAT(layer_norm(constant({1000001, 1000003}), {2}, {}, {}, 0), Holds({-1, 1}, 1e-6));
}

TEST_F(SpecialValues, IgnoredRowsStayOutOfTheLoss) {
  const Tensor x = constant({{kNan, 0.0}, {-1.0, -1.0}, {-kInf, -kInf}, {kInf, 0.0}});
  const Tensor labels = indices({0, 1, 0, 0});
  for (const Tensor& weight : {Tensor(), constant({kNan, 1.0})}) {
    for (const std::int64_t how : {Reduction::Mean, Reduction::Sum}) {
      EXPECT_THAT(nll_loss(x, labels, weight, how, 0), Holds(1));
      EXPECT_THAT(cross_entropy_loss(x, labels, weight, how, 0), Holds(std::log(2), 1e-6));
    }
    EXPECT_THAT(nll_loss(x, labels, weight, Reduction::None, 0), Holds({0, 1, 0, 0}));
  }
}

TEST_F(SpecialValues, MeanOfOnlyIgnoredLabelsIsNanWithZeroGradient) {
  const Tensor x = leaf({{1, 2}, {3, 4}});
  const Tensor labels = indices({-100, -100});
  for (const Tensor& weight : {Tensor(), constant({1, 2})}) {
    for (const Tensor& loss :
         {nll_loss(x, labels, weight), cross_entropy_loss(x, labels, weight)}) {
      EXPECT_THAT(loss, Holds(kNan));
      EXPECT_THAT(gradient(loss, x), IsAll(0));
      EXPECT_THAT(gradient(loss, x, true), IsAll(0));
    }
  }
}

TEST_F(SpecialValues, CrossEntropyTakesMaskedClassesAndDoesNotKeepTheLogits) {
  const Tensor x = leaf({{5.0, -kInf, 5.0}});
  const Tensor logits = x.clone();
  const Tensor loss = cross_entropy_loss(logits, constant({2}, kUInt8));
  logits.zero_();
  EXPECT_THAT(loss, Holds(std::log(2), 1e-6));
  EXPECT_THAT(gradient(loss, x), Holds({{0.5, 0.0, -0.5}}, 1e-6));
}

TEST_F(SpecialValues, SecondDerivativeOfCrossEntropyJoinsTheFirst) {
  // With two equal logits and label 0: the gradient is (-1/2, 1/2), the Hessian's rows +-1/4.
  const Tensor x = leaf({{0, 0}});
  const Tensor loss = cross_entropy_loss(x, indices({0}));
  EXPECT_THAT(gradient(loss + gradient(loss, x, true)[0][0], x), Holds({{-0.25, 0.25}}, 1e-6));
}

using HalfPrecision = DeviceTest;

TEST_F(HalfPrecision, LongReductionsNeitherStallNorOverflow) {
  constexpr std::int64_t kLength = 70000;
  for (const ScalarType type : {kFloat16, kBFloat16}) {
    SCOPED_TRACE(type);
    const Tensor x = full({kLength}, 2, options(type)).requires_grad_();
    EXPECT_THAT(x.mean(), Holds(2));
    EXPECT_THAT(x.narrow(0, 0, 4096).view({-1, 2}).sum(0), IsAll(4096));
    EXPECT_THAT(x.norm(), Holds(2 * std::sqrt(kLength)));
    EXPECT_THAT(x.norm(3), Holds(2 * std::cbrt(kLength)));
    EXPECT_THAT(mse_loss(x, zeros_like(x)), Holds(4));
    EXPECT_THAT(x.softmax(0)[0], Holds(1.0 / kLength));
    EXPECT_THAT(matmul(x / 16, x), Holds(kLength / 4));
    EXPECT_THAT(gradient(x.mean() * 1024, x)[0], Holds(1024.0 / kLength));
    EXPECT_THAT(gradient(x.max() * 1024, x)[0], Holds(1024.0 / kLength));
  }
}

TEST_F(HalfPrecision, CountOfLabelsDoesNotOverflow) {
  constexpr std::int64_t kTokens = 70000;
  const Tensor x = full({kTokens, 2}, -3, options(kFloat16)).requires_grad_();
  const Tensor labels = zeros({kTokens}, options(kInt64));
  EXPECT_THAT(nll_loss(x, labels), Holds(3));
  const Tensor loss = cross_entropy_loss(x, labels);
  EXPECT_THAT(loss, Holds(std::log(2)));
  EXPECT_THAT(gradient(loss * 1024, x)[0], Holds({-512.0 / kTokens, 512.0 / kTokens}));
}

TEST_F(HalfPrecision, BroadcastGradientIsSummedWide) {
  const Tensor bias = leaf({0}, kBFloat16);
  EXPECT_THAT(gradient(zeros({1024}, options(kBFloat16)) + bias, bias), Holds({1024}));
}

TEST_F(HalfPrecision, IntermediatesMayLeaveTheRange) {
  const Tensor x = constant({{300, 0}, {0, 0}}, kFloat16);
  EXPECT_THAT(mse_loss(x, zeros_like(x)), Holds(22500));
  EXPECT_THAT(layer_norm(x * 4, {2})[0], Holds({1, -1}));
  EXPECT_THAT(scaled_dot_product_attention(x * 4, x * 4, x)[0], Holds({300, 0}));
}

using NodeNames = DeviceTest;

TEST_F(NodeNames, AreThoseOfLibtorch) {
  const Tensor x = random_leaf({2, 2});
  const Tensor labels = indices({0, 1});
  const std::pair<Tensor, std::string> results[] = {
      {x + x, "AddBackward0"},
      {x * x, "MulBackward0"},
      {x.relu(), "ReluBackward0"},
      {x.mm(x), "MmBackward0"},
      {x.t(), "TBackward0"},
      {embedding(x, labels), "EmbeddingBackward0"},
      {x.sum(), "SumBackward0"},
      {x.sum(0), "SumBackward1"},
      {x.mean(), "MeanBackward0"},
      {x.max(), "MaxBackward1"},
      {cat({x, x}), "CatBackward0"},
      {x.softmax(0), "SoftmaxBackward0"},
      {layer_norm(x, {2}), "NativeLayerNormBackward0"},
      {mse_loss(x, x), "MseLossBackward0"},
      {cross_entropy_loss(x, labels), "NllLossBackward0"}};
  for (const auto& [result, name] : results) EXPECT_EQ(result.grad_fn()->name(), name);
}

}  // namespace
}  // namespace accrue::test
