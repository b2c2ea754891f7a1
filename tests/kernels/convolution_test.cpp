// Convolutions and their weights' gradients against plain loops, on every kernel that multiplies
// blocks.
#include "kernels/families/convolution.h"

#include <array>
#include <cmath>

#include "tests/kernels/bfloat16_models.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

struct ConvolutionCase {
  using Sides = std::array<std::int64_t, 3>;

  Sizes x_sizes() const { return {samples, groups * channels, in[0], in[1], in[2]}; }
  Sizes y_sizes() const { return {samples, groups * filters, out[0], out[1], out[2]}; }
  Sizes weight_sizes() const { return {groups, filters, channels, taps[0], taps[1], taps[2]}; }

  /// Calls visit(x, weight, y) with the positions of each product's factors and of its sum.
  template <class Visit>
  void for_each_term(const Visit& visit) const {
    const std::int64_t plane = in[0] * in[1] * in[2], positions = out[0] * out[1] * out[2];
    const std::int64_t area = taps[0] * taps[1] * taps[2];
    for (std::int64_t p = 0; p < positions * area; ++p) {
      const std::int64_t position = p / area, tap = p % area;
      const Sides at{position / out[2] / out[1], position / out[2] % out[1], position % out[2]};
      const Sides t{tap / taps[2] / taps[1], tap / taps[2] % taps[1], tap % taps[2]};
      std::int64_t source = 0;
      bool is_inside = true;
      for (int d = 0; d < 3; ++d) {
        const std::int64_t i =
            at[d] * params.stride[d] + t[d] * params.dilation[d] - params.padding[d];
        is_inside &= i >= 0 && i < in[d];
        source = source * in[d] + i;
      }
      for (std::int64_t row = 0; is_inside && row < samples * groups * filters; ++row) {
        for (std::int64_t c = 0; c < channels; ++c) {
          visit((row / filters * channels + c) * plane + source,
                (row % (groups * filters) * channels + c) * area + tap, row * positions + position);
        }
      }
    }
  }

  std::int64_t samples, groups, filters, channels;
  Sides in, out, taps;
  ConvolutionParams params;
};

ConvolutionCase random_convolution(std::mt19937& engine) {
  const auto draw = [&](int least, int most) {
    return least + static_cast<int>(engine() % (most - least + 1));
  };
  ConvolutionCase c{draw(1, 3), draw(1, 3), draw(1, 19), draw(1, 12),
                    {1, 1, 1},  {1, 1, 1},  {1, 1, 1}};
  const int dims = draw(1, 3), longest = dims == 1 ? 70 : dims == 2 ? 9 : 3;
  for (int d = 3 - dims; d < 3; ++d) {
    c.in[d] = draw(1, longest);
    c.taps[d] = draw(1, 5 - dims);
    c.params.stride[d] = draw(0, 5) == 0 ? draw(1, 20) : draw(1, 2);
    c.params.dilation[d] = draw(0, 3) == 0 ? -draw(1, 2) : draw(1, 2);
    c.params.padding[d] = draw(-1, 2);
    c.out[d] = c.in[d] / c.params.stride[d] + draw(1, 2);
  }
  return c;
}

/// Each has more than one block of something: channels, filters, groups or columns.
const ConvolutionCase kLargeConvolutions[] = {
    {2, 1, 17, 75, {1, 3, 3}, {1, 3, 3}, {1, 3, 3}, {.padding = {0, 1, 1}}},
    {1, 1, 300, 33, {1, 1, 9}, {1, 1, 9}, {1, 1, 1}},
    {3, 1, 16, 2, {1, 21, 21}, {1, 21, 21}, {1, 2, 2}, {.padding = {0, 1, 0}}},
    {2, 21, 1, 1, {1, 45, 46}, {1, 22, 23}, {1, 3, 3}, {.stride = {1, 2, 2}}},
    {1, 2, 16, 1, {1, 1, 340}, {1, 1, 9}, {1, 1, 333}},
    {1, 1, 2, 40, {1, 30, 30}, {1, 28, 28}, {1, 3, 3}},
};

/// Small whole numbers, whose sums are exact in any order.
std::vector<double> fill_with_digits(Array& array, std::mt19937& engine) {
  std::vector<double> values(array.count());
  for (double& each : values) each = static_cast<double>(engine() % 7) - 3;
  array.assign(values);
  return values;
}

class ConvolutionKernels : public KernelTest {
 protected:
  static void check(ConvolutionCase c, ScalarType type, std::mt19937& engine,
                    bool scatters_y = true) {
    SCOPED_TRACE(toString(type));
    Array x(type, c.x_sizes()), dy(type, c.y_sizes()), bias(type, {c.groups * c.filters}, {2});
    Array y(type, c.y_sizes(), scatters_y ? random_strides(engine, c.y_sizes()) : Sizes());
    Array weight(type, c.weight_sizes(), random_strides(engine, c.weight_sizes()));
    Array dw(engine() % 2 == 0 ? type : compute_type(type), c.weight_sizes());
    const bool has_bias = engine() % 2 == 0;
    c.params.accumulate = engine() % 2 == 0;
    c.params.invariant = engine() % 4 == 0;

    const std::vector<double> xs = fill_with_digits(x, engine), dys = fill_with_digits(dy, engine);
    const std::vector<double> weights = fill_with_digits(weight, engine);
    const std::vector<double> biases = fill_with_digits(bias, engine);
    std::vector<double> ys(y.count());
    std::vector<double> dws =
        c.params.accumulate ? fill_with_digits(dw, engine) : std::vector<double>(dw.count());
    for (std::int64_t i = 0; has_bias && i < y.count(); ++i) {
      ys[i] = biases[i / (c.out[0] * c.out[1] * c.out[2]) % bias.count()];
    }
    c.for_each_term([x = xs.data(), w = weights.data(), dy = dys.data(), y = ys.data(),
                     dw = dws.data()](std::int64_t i, std::int64_t j, std::int64_t k) {
      y[k] += x[i] * w[j];
      dw[j] += x[i] * dy[k];
    });
    for (double& each : ys) each = rounded(type, each);
    for (double& each : dws) each = rounded(dw.dtype(), each);

    run(Op::Convolution, {y}, {x, weight, has_bias ? Operand(bias) : Operand()}, c.params);
    run(Op::ConvolutionWeightGrad, {dw}, {x, dy}, c.params);
    EXPECT_EQ(y.values(), ys);
    EXPECT_EQ(dw.values(), dws);
  }
};
ACCRUE_TEST_EVERY_TARGET(ConvolutionKernels);

TEST_P(ConvolutionKernels, MatchPlainLoopsInAnyGeometry) {
  const std::vector<const BlockKernel*> kernels = every_bfloat16_kernel();
  for (unsigned seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 engine(seed);
    const UseKernel use(kernels[seed / 4 % kernels.size()]);
    check(random_convolution(engine), kFloatingTypes[seed % 4], engine);
  }
}

TEST_P(ConvolutionKernels, MatchPlainLoopsOverSeveralBlocks) {
  std::mt19937 engine(1);
  for (const ConvolutionCase& c : kLargeConvolutions) {
    SCOPED_TRACE(&c - kLargeConvolutions);
    for (const ScalarType type : {kFloat32, kFloat64}) check(c, type, engine);
    for (const BlockKernel* kernel : every_bfloat16_kernel()) {
      const UseKernel use(kernel);
      if (c.filters >= 16 || !kernel) check(c, kBFloat16, engine);
    }
  }
}

// Halving whole numbers is exact too.
TEST_P(ConvolutionKernels, MatchPlainLoopsWhereWinogradServes) {
  const ConvolutionCase cases[] = {
      {1, 1, 16, 16, {1, 8, 8}, {1, 8, 8}, {1, 3, 3}, {.padding = {0, 1, 1}}},
      {7, 1, 17, 19, {1, 11, 13}, {1, 9, 11}, {1, 3, 3}},
      {1, 1, 16, 17, {1, 7, 39}, {1, 9, 41}, {1, 3, 3}, {.dilation = {1, -1, -1}}},
      {1, 1, 70, 67, {1, 8, 9}, {1, 8, 9}, {1, 3, 3}, {.padding = {0, 1, 1}}},
  };
  std::mt19937 engine(2);
  for (const ConvolutionCase& c : cases) {
    SCOPED_TRACE(&c - cases);
    for (int i = 0; i < 2; ++i) check(c, kFloat32, engine, /*scatters_y=*/false);
  }
}

TEST_P(ConvolutionKernels, MatchPlainLoopsWhenDepthwise) {
  std::mt19937 engine(3);
  for (unsigned i = 0; i < 200; ++i) {
    SCOPED_TRACE(i);
    ConvolutionCase c = random_convolution(engine);
    c.groups += 3;
    c.filters = c.channels = 1;
    check(c, kFloatingTypes[i % 4], engine, /*scatters_y=*/i / 4 % 2 == 0);
  }
}

TEST_P(ConvolutionKernels, ADepthwiseNanReachesOnlyTheTapsThatReadIt) {
  const ConvolutionCase c{1, 4, 1, 1, {1, 1, 5}, {1, 1, 3}, {1, 1, 3}};
  Array x(kFloat32, c.x_sizes()), dy(kFloat32, c.y_sizes());
  x.randomize(1).set(4, kNan);   // Only the first group's last tap meets it.
  dy.randomize(2).set(9, kNan);  // The start of the last group, which in memory follows the third.
  const Array dw(kFloat32, c.weight_sizes());
  run(Op::ConvolutionWeightGrad, {dw}, {x, dy}, c.params);
  for (std::int64_t i = 0; i < dw.count(); ++i) {
    EXPECT_EQ(std::isnan(dw.get(i)), i == 2 || i >= 9) << i;
  }
}

TEST_P(ConvolutionKernels, GiveTheSameBitsOnAnyNumberOfThreads) {
  const ConvolutionCase c{5,           1,           70,        20,
                          {1, 13, 13}, {1, 13, 13}, {1, 3, 3}, {.padding = {0, 1, 1}}};
  for (const ScalarType type : {kBFloat16, kFloat32, kFloat64}) {
    Array x(type, c.x_sizes()), weight(type, c.weight_sizes());
    x.randomize(1);
    weight.randomize(2);
    const auto bits = [&](int count) {
      const Threads threads(count);
      const Array y(type, c.y_sizes()), dw(compute_type(type), c.weight_sizes());
      run(Op::Convolution, {y}, {x, weight, {}}, c.params);
      run(Op::ConvolutionWeightGrad, {dw}, {x, y}, c.params);
      return std::pair(y.bytes(), dw.bytes());
    };
    EXPECT_TRUE(bits(1) == bits(9)) << toString(type);
  }
}

TEST_P(ConvolutionKernels, ASampleHasTheSameBitsAlone) {
  ConvolutionCase c{3,         1,         18,        20,
                    {1, 9, 9}, {1, 9, 9}, {1, 3, 3}, {.padding = {0, 1, 1}, .invariant = true}};
  for (const ScalarType type : kFloatingTypes) {
    c.samples = 3;
    Array x(type, c.x_sizes()), weight(type, c.weight_sizes()), y(type, c.y_sizes());
    run(Op::Convolution, {y}, {x.randomize(1), weight.randomize(2), {}}, c.params);
    c.samples = 1;
    Array last(type, c.x_sizes()), alone(type, c.y_sizes());
    const std::vector<double> xs = x.values(), ys = y.values();
    run(Op::Convolution, {alone}, {last.assign({xs.end() - last.count(), xs.end()}), weight, {}},
        c.params);
    EXPECT_EQ(alone.values(), std::vector(ys.end() - alone.count(), ys.end())) << toString(type);
  }
}

TEST_P(ConvolutionKernels, ANanReachesOnlyTheSumsThatReadIt) {
  const ConvolutionCase c{2, 1, 1, 1, {1, 3, 5}, {1, 3, 5}, {1, 1, 3}, {.padding = {0, 0, 1}}};
  Array x(kFloat32, c.x_sizes()), weight(kFloat32, c.weight_sizes());
  x.randomize(1).set(14, kNan);  // The end of a row, which in memory the next sample follows.
  weight.randomize(2);
  const Array y(kFloat32, c.y_sizes());
  run(Op::Convolution, {y}, {x, weight, {}}, c.params);
  for (std::int64_t i = 0; i < y.count(); ++i) {
    EXPECT_EQ(std::isnan(y.get(i)), i == 13 || i == 14) << i;
  }
}

}  // namespace
}  // namespace accrue::detail::kernel::test
