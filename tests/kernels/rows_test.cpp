// Softmax and layer normalisation, against their definitions in f64.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/families/rows.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

using Values = std::vector<double>;
const std::vector<Sizes> kShapes = {{3, 1}, {70, 10}, {5, 67}, {2, 4500}, {0, 5}};

ScalarType wide(ScalarType type) { return type == kFloat64 ? type : kFloat32; }

/// Allows one rounding to the array's type, after wide arithmetic on numbers of about `scale`.
void expect_near(const Array& actual, const Values& expected, double scale) {
  const ScalarType type = actual.dtype();
  const double slack = 64 * epsilon(wide(type)) * scale + (type == kFloat16 ? 0x1p-24 : 0);
  for (std::int64_t i = 0; i < actual.count(); ++i) {
    const double size = std::abs(expected[i]);
    ASSERT_TRUE(
        near(actual.get(i), expected[i], slack + (epsilon(type) + 64 * epsilon(wide(type))) * size))
        << toString(type) << " element " << i;
  }
}

/// For each element, the sum of term(position) over its row.
template <class Term>
Values row_sums(const Array& shape, const Term& term) {
  Values sums;
  const std::int64_t length = shape.sizes()[1];
  for (std::int64_t first = 0; first < shape.count(); first += length) {
    long double sum = 0;
    for (std::int64_t i = first; i < first + length; ++i) sum += term(i);
    sums.insert(sums.end(), length, static_cast<double>(sum));
  }
  return sums;
}

template <class Formula>
Values each(const Array& shape, const Formula& formula) {
  Values values(shape.count());
  for (std::int64_t i = 0; i < shape.count(); ++i) values[i] = formula(i);
  return values;
}

class Rows : public KernelTest {
 protected:
  static void check_softmax(ScalarType type, const Sizes& sizes) {
    Array x(type, sizes);
    Array g(type, sizes);
    const Array y(type, sizes);
    const Array dx(type, sizes);
    x.randomize(1, -4, 4);
    g.randomize(2);
    const Values total = row_sums(x, [&](auto i) { return std::exp(x.get(i)); });

    run(Op::Softmax, {y}, {x}, SoftmaxParams());
    expect_near(y, each(x, [&](auto i) { return std::exp(x.get(i)) / total[i]; }), 0);
    run(Op::SoftmaxGrad, {dx}, {g, y});
    const Values dot = row_sums(x, [&](auto i) { return g.get(i) * y.get(i); });
    expect_near(dx, each(x, [&](auto i) { return y.get(i) * (g.get(i) - dot[i]); }), 0.1);

    run(Op::LogSoftmax, {y}, {x});
    expect_near(y, each(x, [&](auto i) { return x.get(i) - std::log(total[i]); }), 0.1);
    run(Op::LogSoftmaxGrad, {dx}, {g, y});
    const Values sum = row_sums(x, [&](auto i) { return g.get(i); });
    expect_near(dx, each(x, [&](auto i) { return g.get(i) - std::exp(y.get(i)) * sum[i]; }), 0.1);
  }

  static void check_layer_norm(ScalarType type, const Sizes& sizes, bool affine) {
    const std::int64_t n = sizes[1];
    Array x(type, sizes);
    Array g(type, sizes);
    Array w(type, {n});
    Array b(type, {n});
    const Array y(type, sizes);
    const Array mean(wide(type), {sizes[0]});
    const Array scale(wide(type), {sizes[0]});
    x.randomize(3, -2, 3);
    g.randomize(4);
    affine ? w.randomize(5) : w.assign(Values(n, 1));
    affine ? b.randomize(6) : b.assign(Values(n, 0));
    const Operand weight = affine ? w : Operand();

    const Values m = row_sums(x, [&](auto i) { return x.get(i) / n; });
    const Values variance = row_sums(x, [&](auto i) { return std::pow(x.get(i) - m[i], 2) / n; });
    const Values s = each(x, [&](auto i) { return 1 / std::sqrt(variance[i] + 0.01); });
    const Values z = each(x, [&](auto i) { return (x.get(i) - m[i]) * s[i]; });
    run(Op::LayerNorm, {y, mean, scale}, {x, weight, affine ? b : Operand()},
        LayerNormParams{.epsilon = 0.01});
    expect_near(y, each(x, [&](auto i) { return z[i] * w.get(i % n) + b.get(i % n); }), 1);
    expect_near(mean, each(mean, [&](auto r) { return m[r * n]; }), 1);
    expect_near(scale, each(mean, [&](auto r) { return s[r * n]; }), 0);

    const Values dz = each(x, [&](auto i) { return g.get(i) * w.get(i % n); });
    const Values shift = row_sums(x, [&](auto i) { return dz[i] / n; });
    const Values slope = row_sums(x, [&](auto i) { return dz[i] * z[i] / n; });
    Values dw(n);
    Values db(n);
    for (std::int64_t i = 0; i < x.count(); ++i) {
      dw[i % n] += g.get(i) * z[i];
      db[i % n] += g.get(i);
    }
    // All three together, or each alone.
    for (const int wanted : affine ? std::vector{7} : std::vector{1, 2, 4}) {
      const Array outs[] = {{type, sizes}, {type, {n}}, {type, {n}}};
      const auto out = [&](int k) { return (wanted >> k & 1) != 0 ? outs[k] : Operand(); };
      run(Op::LayerNormGrad, {out(0), out(1), out(2)}, {g, x, mean, scale, weight});
      if (out(0).present())
        expect_near(outs[0],
                    each(x, [&](auto i) { return s[i] * (dz[i] - shift[i] - z[i] * slope[i]); }),
                    1);
      if (out(1).present()) expect_near(outs[1], dw, 4);
      if (out(2).present()) expect_near(outs[2], db, 4);
    }
  }
};
ACCRUE_TEST_EVERY_TARGET(Rows);

TEST_P(Rows, SoftmaxAndItsGradientsFollowTheirDefinitions) {
  const Threads threads(2);
  for (const ScalarType type : kFloatingTypes) {
    for (const Sizes& sizes : kShapes) check_softmax(type, sizes);
  }
  check_softmax(kFloat32, {1, 50257});
}

TEST_P(Rows, LayerNormAndItsGradientsFollowTheirDefinitions) {
  const Threads threads(2);
  for (const ScalarType type : kFloatingTypes) {
    for (const Sizes& sizes : kShapes) check_layer_norm(type, sizes, sizes[0] != 5);
  }
  check_layer_norm(kBFloat16, {100, 520}, true);
}

TEST_P(Rows, SoftmaxCopesWithVastAndMaskedScores) {
  const double nan = std::nan("");
  Array x(kFloat32, {4, 2});
  const Array y(kFloat32, {4, 2});
  x.assign({1e30, 1e30, -kInf, -1e30, -kInf, -kInf, nan, -kInf});
  run(Op::Softmax, {y}, {x}, SoftmaxParams());
  expect_near(y, {0.5, 0.5, 0, 1, nan, nan, nan, nan}, 0);
  run(Op::Softmax, {y}, {x}, SoftmaxParams{.zero_if_masked = true});
  expect_near(y, {0.5, 0.5, 0, 1, 0, 0, nan, nan}, 0);
  run(Op::LogSoftmax, {y}, {x});
  expect_near(y, {-std::log(2), -std::log(2), -kInf, 0, nan, nan, nan, nan}, 0);
}

TEST_P(Rows, LayerNormKeepsASmallSpreadAroundALargeMean) {
  const Array y(kFloat32, {1, 2});
  run(Op::LayerNorm, {y, Array(kFloat32, {1}), Array(kFloat32, {1})},
      {Array(kFloat32, {1, 2}).assign({99999, 100001}), {}, {}}, LayerNormParams{.epsilon = 0});
  EXPECT_EQ(y.values(), (Values{-1, 1}));
}

TEST_P(Rows, ParameterGradientsHaveTheSameBitsAtAnyThreadCount) {
  Array x(kFloat32, {300, 256});
  Array statistic(kFloat32, {300});
  x.randomize(7);
  statistic.randomize(8);
  const auto gradient_with = [&](int count) {
    const Threads threads(count);
    const Array dw(kFloat32, {256});
    run(Op::LayerNormGrad, {{}, dw, {}}, {x, x, statistic, statistic, {}});
    return dw.bytes();
  };
  EXPECT_EQ(gradient_with(1), gradient_with(3));
}

}  // namespace
}  // namespace accrue::detail::kernel::test
