// Pooling and the norms over channels, at sizes that take several vectors, bands and pieces.
#include <algorithm>
#include <cmath>

#include "kernels/families/channel_norm.h"
#include "kernels/families/pooling.h"
#include "tests/kernels/support.h"

namespace accrue::detail::kernel::test {
namespace {

class Channels : public KernelTest {};
ACCRUE_TEST_EVERY_TARGET(Channels);

void expect_elements(const Array& actual, const std::vector<double>& expected, double roundings) {
  for (std::int64_t i = 0; i < actual.count(); ++i) {
    const double tolerance = roundings * epsilon(actual.dtype()) * (1 + std::abs(expected[i]));
    ASSERT_TRUE(near(actual.get(i), expected[i], tolerance)) << "element " << i;
  }
}

/// The places that an output reads along one dimension.
Sizes places_read(PoolWindow window, std::int64_t output, std::int64_t inputs,
                  std::int64_t outputs) {
  Sizes places;
  for (std::int64_t i = 0; i < inputs; ++i) {
    const std::int64_t offset = i + window.padding - output * window.stride;
    if (window.size == 0
            ? (i + 1) * outputs > output * inputs && i * outputs < (output + 1) * inputs
            : offset >= 0 && offset % window.dilation == 0 &&
                  offset / window.dilation < window.size) {
      places.push_back(i);
    }
  }
  return places;
}

struct PoolCase {
  /// For each output of a plane, the positions that it reads.
  std::vector<Sizes> windows() const {
    std::vector<Sizes> all = {{0}};
    for (int d = 0; d < params.rank; ++d) {
      std::vector<Sizes> longer;
      for (const Sizes& outer : all) {
        for (std::int64_t o = 0; o < out[d + 1]; ++o) {
          const Sizes places = places_read(params.windows[d], o, in[d + 1], out[d + 1]);
          Sizes& window = longer.emplace_back();
          for (const std::int64_t first : outer) {
            for (const std::int64_t place : places) window.push_back(first * in[d + 1] + place);
          }
        }
      }
      all = std::move(longer);
    }
    return all;
  }

  Sizes in, out;
  PoolParams params;
};

std::vector<PoolCase> pool_cases(int dilation) {
  return {
      {{19, 37, 35}, {19, 19, 18}, {.windows = {{3, 2, 1}, {3, 2, 1}}, .rank = 2}},
      {{3, 2100}, {3, 400}, {.windows = {{3, 5, 1, dilation}}, .rank = 1}},
      {{2, 9, 300}, {2, 5, 300}, {.windows = {{3, 1, 1, dilation}, {1}}, .rank = 2}},
      {{5, 7, 90}, {5, 30, 41}, {.rank = 2}},
      {{9, 5, 6, 7}, {9, 2, 4, 3}, {.windows = {{2, 2, 0}, {2, 1, 1, dilation}, {}}, .rank = 3}}};
}

TEST_P(Channels, MaxPoolTakesTheFirstGreatestElementOfEachWindow) {
  for (const PoolCase& shape : pool_cases(2)) {
    const std::vector<Sizes> windows = shape.windows();
    for (const ScalarType type : kFloatingTypes) {
      Array x(type, shape.in), y(type, shape.out), positions(kInt32, shape.out);
      Array grad(type, shape.out), dx(type, shape.in);
      for (std::int64_t i = 0; i < x.count(); ++i) x.set(i, static_cast<double>(i * i % 13) - 9);
      run(Op::MaxPool, {y, positions}, {x}, shape.params);
      run(Op::MaxPoolGrad, {dx}, {grad.randomize(1), positions}, shape.params);

      std::vector<double> greatest, places, sums(x.count());
      for (std::int64_t i = 0; i < y.count(); ++i) {
        const std::int64_t plane = i / std::ssize(windows) * (x.count() / shape.in[0]);
        const std::int64_t place =
            std::ranges::max(windows[i % windows.size()], {},
                             [&](std::int64_t each) { return x.get(plane + each); });
        greatest.push_back(x.get(plane + place));
        places.push_back(static_cast<double>(place));
        sums[plane + place] += grad.get(i);
      }
      EXPECT_EQ(y.values(), greatest);
      EXPECT_EQ(positions.values(), places);
      expect_elements(dx, sums, 4);
    }
  }
}

TEST_P(Channels, AvgPoolAndItsGradientShareEachWindowEqually) {
  for (const PoolCase& shape : pool_cases(1)) {
    const std::vector<Sizes> windows = shape.windows();
    for (const ScalarType type : kFloatingTypes) {
      Array x(type, shape.in), y(type, shape.out), grad(type, shape.out), dx(type, shape.in);
      run(Op::AvgPool, {y}, {x.randomize(1)}, shape.params);
      run(Op::AvgPoolGrad, {dx}, {grad.randomize(2)}, shape.params);

      std::vector<double> means(y.count()), sums(x.count());
      for (std::int64_t i = 0; i < y.count(); ++i) {
        const std::int64_t plane = i / std::ssize(windows) * (x.count() / shape.in[0]);
        const Sizes& window = windows[i % windows.size()];
        for (const std::int64_t place : window) {
          means[i] += x.get(plane + place) / static_cast<double>(window.size());
          sums[plane + place] += grad.get(i) / static_cast<double>(window.size());
        }
      }
      expect_elements(y, means, 4);
      expect_elements(dx, sums, 4);
    }
  }
}

/// Of [2, 4, length], with sets as `groups` says.
struct NormCase {
  static constexpr std::int64_t kSamples = 2, kChannels = 4;

  NormCase(ScalarType type, std::int64_t run_length, std::int64_t groups)
      : params{groups, 0.25},
        length(run_length),
        x(type, {kSamples, kChannels, length}),
        y(type, x.sizes()),
        grad(type, x.sizes()),
        dx(type, x.sizes()),
        weight(compute_type(type), {kChannels}),
        bias(weight.dtype(), {kChannels}),
        mean(weight.dtype(), {groups == 0 ? kChannels : kSamples * groups}),
        variance(weight.dtype(), mean.sizes()),
        dweight(weight.dtype(), {kSamples, kChannels}),
        dbias(weight.dtype(), dweight.sizes()) {
    x.randomize(1, 1, 3), grad.randomize(2), weight.randomize(3), bias.randomize(4);
  }

  std::int64_t channel(std::int64_t i) const { return i / length % kChannels; }
  std::int64_t set(std::int64_t i) const {
    return params.groups == 0 ? channel(i) : i / (length * kChannels / params.groups);
  }
  template <class Term>
  std::vector<double> means_of(const Term& term) const {
    std::vector<long double> sums(mean.count());
    for (std::int64_t i = 0; i < x.count(); ++i) sums[set(i)] += term(i);
    for (long double& each : sums) each *= static_cast<long double>(mean.count()) / x.count();
    return {sums.begin(), sums.end()};
  }

  ChannelNormParams params;
  std::int64_t length;
  Array x, y, grad, dx, weight, bias, mean, variance, dweight, dbias;
};

TEST_P(Channels, NormAndItsGradientsMatchTheirFormulas) {
  for (const ScalarType type : kFloatingTypes) {
    for (const auto& [length, groups] : {std::pair(2101, 0), {2101, 2}, {5, 0}, {5, 4}}) {
      const NormCase n(type, length, groups);
      run(Op::ChannelNorm, {n.y, n.mean, n.variance}, {n.x, n.weight, n.bias, {}, {}}, n.params);
      run(Op::ChannelNormGrad, {n.dx, n.dweight, n.dbias},
          {n.grad, n.x, n.weight, n.mean, n.variance}, n.params);

      const auto means = n.means_of([&](std::int64_t i) { return n.x.get(i); });
      const auto centred = [&](std::int64_t i) { return n.x.get(i) - means[n.set(i)]; };
      const auto variances = n.means_of([&](std::int64_t i) { return centred(i) * centred(i); });
      const auto deviation = [&](std::int64_t i) { return std::sqrt(variances[n.set(i)] + 0.25); };
      const auto normal = [&](std::int64_t i) { return centred(i) / deviation(i); };
      const auto incoming = [&](std::int64_t i) {
        return n.grad.get(i) * n.weight.get(n.channel(i));
      };
      const auto shifts = n.means_of(incoming);
      const auto slopes = n.means_of([&](std::int64_t i) { return incoming(i) * normal(i); });
      std::vector<double> y, dx, dweight(n.dweight.count()), dbias(n.dbias.count());
      for (std::int64_t i = 0; i < n.x.count(); ++i) {
        y.push_back(normal(i) * n.weight.get(n.channel(i)) + n.bias.get(n.channel(i)));
        dx.push_back((incoming(i) - shifts[n.set(i)] - normal(i) * slopes[n.set(i)]) /
                     deviation(i));
        dweight[i / n.length] += n.grad.get(i) * normal(i);
        dbias[i / n.length] += n.grad.get(i);
      }
      expect_elements(n.mean, means, 4);
      expect_elements(n.variance, variances, 4);
      expect_elements(n.y, y, 4);
      expect_elements(n.dx, dx, 4);
      expect_elements(n.dweight, dweight, 4 * std::sqrt(n.length));
      expect_elements(n.dbias, dbias, 4 * std::sqrt(n.length));
    }
  }
}

TEST_P(Channels, BitsDoNotDependOnTheThreadCount) {
  const auto bits_with = [](int count) {
    const Threads threads(count);
    const NormCase n(kFloat32, 17'000, 0);
    run(Op::ChannelNorm, {n.y, n.mean, n.variance}, {n.x, n.weight, n.bias, {}, {}}, n.params);
    run(Op::ChannelNormGrad, {n.dx, n.dweight, n.dbias},
        {n.grad, n.x, n.weight, n.mean, n.variance}, n.params);
    const PoolParams params{.windows = {{3, 2, 1}}, .rank = 1};
    const Array pooled(kFloat32, {2, 4, 8500}), positions(kInt32, pooled.sizes());
    run(Op::MaxPool, {pooled, positions}, {n.dx}, params);
    run(Op::MaxPoolGrad, {n.x}, {pooled, positions}, params);
    run(Op::AvgPool, {pooled}, {n.y}, params);
    run(Op::AvgPoolGrad, {n.y}, {pooled}, params);
    return std::vector{n.x.bytes(), n.y.bytes(), n.dweight.bytes()};
  };
  EXPECT_TRUE(bits_with(1) == bits_with(3));
}

}  // namespace
}  // namespace accrue::detail::kernel::test
