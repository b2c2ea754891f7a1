// What the op table cannot show of the composed operations: extreme values, integers and errors.
#include <cmath>
#include <cstdint>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using Composed = DeviceTest;

TEST_F(Composed, PreferenceLossOfAVeryWrongPairIsFinite) {
  const Tensor margin = leaf({-200, 200});
  const Tensor loss = -log_sigmoid(margin);
  loss.sum().backward();
  EXPECT_THAT(loss, Holds({200, 0}));
  EXPECT_THAT(margin.grad(), Holds({-1, 0}));
  EXPECT_THAT(binary_cross_entropy_with_logits(margin, ones_like(margin), {}, {}, Reduction::None),
              Holds({200, 0}));
  EXPECT_THAT(softplus(margin), Holds({0, 200}));
}

TEST_F(Composed, SmallArgumentsKeepTheirDigits) {
  const std::vector<double> points{-0.75, -1e-3, -1e-9, 1e-30, 3e-8, 1e-4, 0.5};
  const std::pair<Tensor (*)(const Tensor&), double (*)(double)> functions[] = {{log1p, std::log1p},
                                                                                {expm1, std::expm1},
                                                                                {sinh, std::sinh},
                                                                                {atanh, std::atanh},
                                                                                {asin, std::asin}};
  for (const auto& [type, tolerance] : {std::pair(kFloat32, 1e-6), std::pair(kFloat64, 2e-15)}) {
    const Tensor x = constant(points, type);
    for (const auto& [function, exact] : functions) {
      const std::vector<double> in = to_vector<double>(x);
      const std::vector<double> out = to_vector<double>(function(x));
      for (std::size_t i = 0; i < in.size(); ++i)
        EXPECT_NEAR(out[i] / exact(in[i]), 1, tolerance) << in[i];
    }
  }
}

TEST_F(Composed, LimitsAtInfinity) {
  const Tensor x = constant({-HUGE_VAL, -1, HUGE_VAL, std::nan("")});
  EXPECT_THAT(log1p(x), Holds({std::nan(""), -HUGE_VAL, HUGE_VAL, std::nan("")}));
  EXPECT_THAT(expm1(x), Holds({-1, std::expm1(-1), HUGE_VAL, std::nan("")}, 1e-6));
  EXPECT_THAT(floor(x), IsCloseTo(x, 0));
  EXPECT_THAT(clamp(x, 0, 1), Holds({0, 0, 1, std::nan("")}));
  EXPECT_THAT(nan_to_num(x.to(kFloat16)), Holds({-65504, -1, 65504, 0}));
  EXPECT_THAT(logsumexp(constant({{-HUGE_VAL, -HUGE_VAL}, {1000, 1000}, {HUGE_VAL, 0}}), 1),
              Holds({-HUGE_VAL, 1000 + std::log(2), HUGE_VAL}, 1e-6));
}

TEST_F(Composed, StepsOnTheWayStayInRange) {
  EXPECT_THAT(constant({2, 0.5}).repeat({256}).prod(), Holds(1));
  EXPECT_THAT(constant({0, 1e30, 1, 1e30}).prod(), Holds(0));
  const Tensor large = constant(0x1p70);
  EXPECT_THAT(constant(0).addcmul(large, large, 0x1p-20), Holds(0x1p120));
  EXPECT_THAT(constant(0).addcdiv(large, 1 / large, 0x1p-20), Holds(0x1p120));
  const auto smoothed = nn::functional::CrossEntropyFuncOptions().label_smoothing(0.6);
  EXPECT_THAT(nn::functional::cross_entropy(constant({{0, -HUGE_VAL}}), indices({0}), smoothed),
              Holds(HUGE_VAL));
}

TEST_F(Composed, ANanReachesTheGradient) {
  const auto gradient = [](auto function) {
    const Tensor x = leaf({std::nan(""), 3});
    return autograd::grad({function(x).sum()}, {x})[0];
  };
  EXPECT_THAT(gradient([](const Tensor& x) { return smooth_l1_loss(x, zeros_like(x)); }),
              Holds({std::nan(""), 0.5}));
  EXPECT_THAT(gradient([](const Tensor& x) { return huber_loss(x, zeros_like(x)); }),
              Holds({std::nan(""), 0.5}));
  EXPECT_THAT(gradient([](const Tensor& x) { return elu(x); }), Holds({std::nan(""), 1}));
}

TEST_F(Composed, AHalfPrecisionRemainderRoundsItsDivisor) {
  // In float16, 0.1 is 1638 / 2^14, of which 25 leave 10 / 2^14 of 2.5.
  EXPECT_THAT(constant(2.5, kFloat16).remainder(0.1), Holds(10 * 0x1p-14));
}

TEST_F(Composed, AnOutputIsNotResizedByACallThatFails) {
  Tensor out = empty({0}, options().dtype(kInt64));
  EXPECT_ERROR(div_out(out, constant({1, 1}), constant({2, 2})), "div_out", "int64");
  EXPECT_EQ(out.numel(), 0);
}

TEST_F(Composed, RoundingIsExact) {
  EXPECT_THAT(round(constant({-2.5, -0.5, 0.5, 1.5, 8388609, 0.49999997})),
              Holds({-2, 0, 0, 2, 8388609, 0}));
  EXPECT_THAT(floor_divide(constant({1}, kFloat64), 0.1), Holds({9}));
  EXPECT_THAT(log2(constant({8, 1024, 0.125})), Holds({3, 10, -3}));
  EXPECT_THAT(log10(constant({1000, 1e15}, kFloat64)), Holds({3, 15}));
  const Tensor line = linspace(0.1, 0.7, 7, options(kFloat64));
  EXPECT_THAT(line, Holds({0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}, 1e-15));
  EXPECT_EQ(line[-1].item<double>(), 0.7);
}

TEST_F(Composed, IntegersDivideExactly) {
  constexpr std::int64_t kLarge = (std::int64_t{1} << 62) + 1;
  const Tensor a = indices({kLarge, std::int64_t{-7}, std::int64_t{7}, INT64_MIN});
  const Tensor b = indices({2, 2, -2, -1});
  using ::testing::ElementsAre;
  EXPECT_THAT(to_vector<std::int64_t>(div(a, b, "floor")),
              ElementsAre(kLarge / 2, -4, -4, INT64_MIN));
  EXPECT_THAT(to_vector<std::int64_t>(div(a, b, "trunc")),
              ElementsAre(kLarge / 2, -3, -3, INT64_MIN));
  EXPECT_THAT(a % b, Holds({1, 1, -1, 0}));
  EXPECT_THAT(fmod(a, b), Holds({1, -1, 1, 0}));
  EXPECT_EQ(a.min().item<std::int64_t>(), INT64_MIN);
  EXPECT_THAT(constant({200, 3, 0}, kUInt8).argmin(), Holds(2));
  EXPECT_ERROR(a % 0, "remainder", "divided by zero");
}

TEST_F(Composed, VarianceSurvivesALargeMean) {
  EXPECT_THAT(constant({1e6, 1e6 + 1, 1e6 + 2}).var(), Holds(1));
  EXPECT_THAT(full({1001}, 1e8 + 8, options()).std(), Holds(0));
  const Tensor same = leaf({3, 3, 3});
  same.std().backward();
  EXPECT_THAT(same.grad(), IsAll(0));
  const Warnings warnings;
  EXPECT_THAT(constant({1}).var(), Holds(std::nan("")));
  EXPECT_THAT(warnings.messages(),
              ::testing::ElementsAre(::testing::HasSubstr("too few elements")));
}

TEST_F(Composed, ACertainWrongAnswerStillHasAGradient) {
  const Tensor p = leaf({0, 1});
  const Tensor loss = binary_cross_entropy(p, constant({1, 1}), {}, Reduction::None);
  loss.sum().backward();
  EXPECT_THAT(loss, Holds({100, 0}));
  EXPECT_THAT(p.grad(), Holds({-1e12, 0}, 1e-6));
}

TEST_F(Composed, ValuesOutsideTheirRangeAreAnErrorByTheNextWait) {
  const Tensor bad = constant({0.5, 1.5});
  EXPECT_ERROR(binary_cross_entropy(bad, bad / 2).item(),
               "binary_cross_entropy: an input is outside");
  EXPECT_ERROR(bernoulli(bad).sum().item(), "bernoulli: a probability is outside");
  EXPECT_ERROR(normal(bad, -bad).sum().item(), "normal: a deviation is negative");
  EXPECT_ERROR((indices({1}) % indices({0})).item(), "divided by zero");
  EXPECT_ERROR(one_hot(indices({3}), 3).sum().item(), "one_hot", "3");
}

TEST_F(Composed, InPlaceFormsFollowViewsAndLeaveTheirTargetOnError) {
  const Tensor x = leaf({{1, 2}, {3, 4}});
  const Tensor y = x.clone();
  y[1].square_();
  y[0].unsqueeze_(0).mul_(5);
  y.sum().backward();
  EXPECT_THAT(x.grad(), Holds({{5, 5}, {6, 8}}));

  const Tensor whole = indices({1, 2});
  EXPECT_ERROR(whole.exp_(), "exp_", "int64");
  EXPECT_ERROR(whole.masked_fill_(ones({2, 2}, options(kBool)), 0), "masked_fill_", "[2, 2]");
  EXPECT_THAT(whole, Holds({1, 2}));
  EXPECT_ERROR(x.clamp_(0, 1), "clamp_", "leaf");
  EXPECT_ERROR(x.unsqueeze_(0), "unsqueeze_", "leaf");
  EXPECT_ERROR(x.uniform_(), "uniform_", "leaf");
  EXPECT_THAT(x, Holds({{1, 2}, {3, 4}}));
}

TEST_F(Composed, ANewShapeKeepsTheHistoryOfABaseAndItsViews) {
  const Tensor x = leaf({{1, 2, 3}, {4, 5, 6}});
  const Tensor base = x * 2;
  const Tensor row = base[1];
  {
    const NoGradGuard no_grad;
    base.t_();
  }
  (base[0].sum() + row.sum() * 10).backward();
  EXPECT_THAT(x.grad(), Holds({{2, 0, 0}, {22, 20, 20}}));
}

TEST_F(Composed, BadArgumentsAreNamed) {
  const Tensor m = ones({2, 3}, options());
  EXPECT_ERROR(m.clamp(), "clamp", "neither");
  EXPECT_ERROR(m.masked_fill(m, 0), "masked_fill", "bool");
  EXPECT_ERROR(div(m, m, "round"), "div", "\"round\"");
  EXPECT_ERROR(m.repeat({2}), "repeat", "[2]", "[2, 3]");
  EXPECT_ERROR(m.tile({-1}), "tile", "[-1]");
  EXPECT_ERROR(m.repeat({INT64_MAX, 2}), "repeat");
  EXPECT_ERROR(m.flip({0, -2}), "flip", "twice");
  EXPECT_ERROR(m.roll({1, 2}, 0), "roll", "[1, 2]");
  EXPECT_ERROR(m.unflatten(1, {2, -1}), "unflatten", "[2, -1]");
  EXPECT_ERROR(m.diagonal(0, 1, -1), "diagonal", "same dimension");
  EXPECT_ERROR(m[0].triu(), "triu", "two dimensions");
  EXPECT_ERROR(m.slice(1, 0, 0).min(1), "min", "empty");
  EXPECT_ERROR(pad(m, {1}), "pad", "pairs");
  EXPECT_ERROR(pad(m, {-2, -2}), "pad", "[-2, -2]");
  EXPECT_ERROR(pad(m, {3, 0}, "reflect"), "pad", "reflect", "3 elements");
  EXPECT_ERROR(pad(m, {1, 1}, "mirror"), "pad", "mirror");
  EXPECT_ERROR(bmm(m, m), "bmm", "3 and 3 dimensions");
  EXPECT_ERROR(dot(m[0], m.t()[0]), "dot", "[3]", "[2]");
  EXPECT_ERROR(addmm(m, m, m.t()), "addmm", "[2, 3]", "[2, 2]");
  EXPECT_ERROR(einsum("ij,jk", {m, m}), "einsum", "j has the sizes 3 and 2");
  EXPECT_ERROR(einsum("ij,jk", m), "einsum", "2 operands");
  EXPECT_ERROR(einsum("i", m), "einsum", "[2, 3]");
  EXPECT_ERROR(einsum("ij->k", m), "einsum", "result's k");
  EXPECT_ERROR(einsum("i1", m), "einsum", "letters");
  EXPECT_ERROR(glu(m), "glu", "halved");
  EXPECT_ERROR(prelu(m, m.t()[0]), "prelu", "3 channels");
  EXPECT_ERROR(huber_loss(m, m, Reduction::Mean, 0), "huber_loss", "delta is 0");
  EXPECT_ERROR(binary_cross_entropy_with_logits(m, m[0]), "binary_cross_entropy_with_logits",
               "[3]");
  EXPECT_ERROR(cross_entropy_loss(m, m, {}, Reduction::Mean, -100, 2), "label_smoothing is 2");
  EXPECT_ERROR((m.accessor<float, 3>()), "accessor", "3 dimensions");
}

TEST_F(Composed, DefaultDtypeDecidesWhatHasNoOther) {
  set_default_dtype(kFloat64);
  const std::vector<Tensor> made{zeros(1, device()),    tensor(1.5, device()),
                                 arange(1.0, device()), indices({1}) / 2,
                                 indices({1}).exp(),    nn::Linear(1, 1)->weight};
  const Tensor named = ones(1, options()) * 1.5;
  set_default_dtype(kFloat32);
  for (const Tensor& each : made) EXPECT_EQ(each.dtype(), kFloat64);
  EXPECT_EQ(named.dtype(), kFloat32);
  EXPECT_ERROR(set_default_dtype(kInt64), "set_default_dtype", "int64");
}

TEST(Accessor, ReadsAndWritesThroughStrides) {
  const Tensor matrix = arange(6, kInt32).view({2, 3});
  const Tensor flipped = matrix.t();
  const auto elements = flipped.accessor<std::int32_t, 2>();
  EXPECT_EQ(elements[2][1], 5);
  EXPECT_EQ(elements.size(0), 3);
  elements[1][0] = 9;
  EXPECT_THAT(matrix, Holds({{0, 9, 2}, {3, 4, 5}}));
  EXPECT_ERROR((matrix.accessor<float, 2>()), "float32", "int32");
}

}  // namespace
}  // namespace accrue::test
