// What the op table's rows leave out of convolutions: many geometries, accumulation and bad input.
#include <random>

#include "tests/support/device_test.h"
#include "tests/support/standin.h"

namespace accrue::test {
namespace {

class Convolutions : public DeviceTest {
 protected:
  /// Small whole numbers, whose sums are exact.
  static Tensor whole_numbers(IntArrayRef sizes, ScalarType type = kFloat32) {
    return randint(-3, 4, sizes).to(options(type)).requires_grad_();
  }
};

// A convolution is linear in each operand, so <y, seed> = <x, x.grad> = <w, w.grad>.
TEST_F(Convolutions, GradientsAreAdjointsInAnyGeometry) {
  std::mt19937 random(0);
  const auto draw = [&](int least, int most) {
    return least + static_cast<std::int64_t>(random() % (most - least + 1));
  };
  for (int i = 0; i < (device().is_cuda() ? 12 : 200); ++i) {
    const std::vector stride{draw(1, 4), draw(1, 4)}, padding{draw(0, 3), draw(0, 3)};
    const std::vector dilation{draw(1, 4), draw(1, 4)}, taps{draw(1, 3), draw(1, 5)};
    const std::int64_t groups = draw(1, 2), channels = draw(1, 3);
    const Tensor w = whole_numbers({groups * draw(1, 3), channels, taps[0], taps[1]});
    const Tensor x =
        whole_numbers({draw(1, 2), groups * channels, (taps[0] - 1) * dilation[0] + draw(1, 6),
                       (taps[1] - 1) * dilation[1] + draw(1, 6)});
    const Tensor y = conv2d(x, w, {}, stride, padding, dilation, groups);
    const Tensor total = (y * whole_numbers(y.sizes()).detach()).sum();
    total.backward();
    EXPECT_THAT((x * x.grad()).sum(), IsCloseTo(total, 0)) << i;
    EXPECT_THAT((w * w.grad()).sum(), IsCloseTo(total, 0)) << i;
  }
}

TEST_F(Convolutions, ParametersGradientsGoStraightIntoGrad) {
  const Tensor x = constant({{{1, 2, 3}, {4, 5, 6}}});
  const Tensor plain = ones({1, 2, 2}, options()), bias = leaf({0});
  const Tensor permuted = ones({1, 2, 2}, options()).transpose(1, 2).detach();
  for (const Tensor& w : {plain.requires_grad_(), permuted.requires_grad_()}) {
    conv1d(x, w, bias).sum().backward();
    const std::int64_t before = w.grad()._version(), bias_before = bias.grad()._version();
    (conv1d(x, w, bias) + conv1d(x, w, bias)).sum().backward();
    // Gradients that travelled as tensors would have been added together first.
    EXPECT_EQ(w.grad()._version() - before, 2);
    EXPECT_EQ(bias.grad()._version() - bias_before, 2);
    EXPECT_THAT(w.grad(), Holds({{{9, 15}, {27, 33}}}));
  }
  EXPECT_THAT(bias.grad(), Holds({12}));
}

TEST_F(Convolutions, AWindowSumsHalfPrecisionInFloat32) {
  const Tensor w = leaf({{{1}}}, kBFloat16), bias = leaf({0}, kBFloat16);
  const Tensor x = ones({1, 1, 257}, options(kBFloat16));  // 257 is no bfloat16.
  for (const bool at_source : {true, false}) {
    autograd::set_accumulate_at_source(at_source);
    Accumulator acc({w, bias}, {.steps = 1});
    acc.backward(conv1d(x, w, bias).to(kFloat32).sum());
    autograd::set_accumulate_at_source(true);
    EXPECT_THAT(w.grad().to(kFloat32), IsAll(257));
    EXPECT_THAT(bias.grad().to(kFloat32), IsAll(257));
  }
}

TEST_F(Convolutions, ASplitInvariantWindowTakesALargeWeightInPieces) {
  if (is_standin(device())) GTEST_SKIP() << "The stand-in would take minutes.";
  const Tensor w = random_leaf({600, 1000, 1}), x = randn({3, 1000, 2}, options());
  const auto loss = [&](std::int64_t first, std::int64_t count) {
    return SummedLoss{conv1d(x.narrow(0, first, count), w).sin().sum(), count};
  };
  Tensor whole;
  for (const std::int64_t size : {3, 1}) {
    Accumulator acc({w}, {.steps = 3 / size, .split_invariant = true});
    for (std::int64_t i = 0; i < 3; i += size) {
      acc.backward_sum(loss(i, size).loss, static_cast<double>(size));
    }
    if (!whole.defined()) whole = w.grad().clone();
    EXPECT_TRUE(equal(w.grad(), whole));
  }
  EXPECT_TRUE(allclose(whole, autograd::grad({loss(0, 3).loss / 3}, {w})[0], 1e-4, 1e-4));
}

TEST_F(Convolutions, WithoutChannelsTheResultIsTheBias) {
  const Tensor x = random_leaf({1, 0, 3}), w = random_leaf({2, 0, 2});
  const Tensor y = conv1d(x, w, constant({5, 7}));
  EXPECT_THAT(y, Holds({{{5, 5}, {7, 7}}}));
  y.sum().backward();
  EXPECT_EQ(w.grad().sizes(), w.sizes());
}

TEST_F(Convolutions, BadInputIsNamed) {
  const Tensor x = ones({1, 4, 5, 5}, options()), w = ones({6, 4, 3, 3}, options());
  const Tensor up = w.transpose(0, 1);
  EXPECT_ERROR(conv2d(x[0][0], w), "conv2d", "[5, 5]", "4 dimensions");
  EXPECT_ERROR(conv2d(x, w[0]), "conv2d", "weight", "[4, 3, 3]");
  EXPECT_ERROR(conv2d(x, up), "conv2d", "4 channels", "takes 6");
  EXPECT_ERROR(conv2d(x, w, ones({4}, options())), "conv2d", "bias", "[4]", "6 channels");
  EXPECT_ERROR(conv2d(x, w.to(kFloat64)), "conv2d", "float32", "float64");
  EXPECT_ERROR(conv2d(x.to(kInt64), w.to(kInt64)), "conv2d", "int64");
  EXPECT_ERROR(conv2d(x, w, {}, 0), "conv2d", "stride is [0]");
  EXPECT_ERROR(conv2d(x, w, {}, {1, 1, 1}), "conv2d", "stride is [1, 1, 1]");
  EXPECT_ERROR(conv2d(x, w, {}, 1, -1), "conv2d", "padding is [-1]");
  EXPECT_ERROR(conv2d(x, w, {}, 1, 1 << 29), "conv2d", "1073741829 positions");
  EXPECT_ERROR(conv2d(x, w, {}, 1, "valid", 3), "conv2d", "dilation [3]", "larger");
  EXPECT_ERROR(conv2d(x, w, {}, 1, 1, 1, 4), "conv2d", "groups is 4");
  EXPECT_ERROR(conv2d(x, w, {}, 1, 1, 1, 0), "conv2d", "groups is 0");
  EXPECT_ERROR(conv2d(x, w, {}, 2, "same"), "conv2d", "same", "[2]");
  EXPECT_ERROR(conv2d(x, w, {}, 1, "full"), "conv2d", "\"full\"");
  EXPECT_ERROR(conv2d(x.narrow(2, 0, 0), w, {}, 1, 2), "conv2d", "[1, 4, 0, 5]");
  EXPECT_ERROR(conv2d(x, w.narrow(2, 0, 0)), "conv2d", "[6, 4, 0, 3]");
  EXPECT_ERROR(conv_transpose2d(x, w), "conv_transpose2d", "4 channels", "takes 6");
  EXPECT_ERROR(conv_transpose2d(x, up, {}, 2, 0, 2), "conv_transpose2d", "output_padding [2]");
  EXPECT_ERROR(conv_transpose2d(x, up, {}, 1, 4), "conv_transpose2d", "padding [4]");
  if (device().is_cpu()) return;
  EXPECT_ERROR(conv2d(x, w.cpu()), "conv2d", "cpu");
}

}  // namespace
}  // namespace accrue::test
