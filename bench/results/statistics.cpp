#include "bench/results/statistics.h"

#include <algorithm>
#include <cmath>

namespace cli::bench {
namespace {

/// A value that stayed 0 has not changed.
double over(double a, double b) { return a == b ? 1 : a / b; }

Samples batch_medians(const Samples& samples) {
  const auto size = std::ssize(samples);
  const auto count = std::min<std::ptrdiff_t>(size, kBatches);
  Samples medians;
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    const auto first = samples.begin();
    medians.push_back(quantile({first + i * size / count, first + (i + 1) * size / count}, 0.5));
  }
  return medians;
}

/// The sign test's interval. The true median lies between the second and the eighth of nine
/// independent values with a chance of 96%, and between the ends of five with one of 94%.
Estimate with_interval(double value, Samples batches) {
  std::ranges::sort(batches);
  const std::size_t left_out = batches.size() == kBatches ? 1 : 0;
  return {value, std::min(value, batches[left_out]),
          std::max(value, batches[batches.size() - 1 - left_out])};
}

}  // namespace

double Estimate::margin() const { return std::max(over(high, value) - 1, 1 - over(low, value)); }

Estimate Estimate::widened(double error) const {
  return *this / Estimate{1, std::exp(-error), std::exp(error)};
}

Estimate operator/(const Estimate& a, const Estimate& b) {
  const auto both = [](double x, double y) {
    return std::exp(std::hypot(std::log(x), std::log(y)));
  };
  const double value = over(a.value, b.value);
  return {value, value / both(over(a.low, a.value), over(b.high, b.value)),
          value * both(over(a.high, a.value), over(b.low, b.value))};
}

double quantile(Samples samples, double fraction) {
  std::sort(samples.data(), samples.data() + samples.size());
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   position - static_cast<double>(below));
}

Estimate median_of(const Samples& samples) {
  return with_interval(quantile(samples, 0.5), batch_medians(samples));
}

Estimate ratio_of(const Samples& a, const Samples& b) {
  if (a.size() != b.size()) return median_of(a) / median_of(b);
  Samples ratios = batch_medians(a);
  std::ranges::transform(ratios, batch_medians(b), ratios.begin(), over);
  return with_interval(over(quantile(a, 0.5), quantile(b, 0.5)), ratios);
}

bool is_stable(const Samples& times) {
  if (times.size() < kFewestSamples) return false;
  const Estimate median = median_of(times);
  return median.value > 0 && median.margin() <= 0.05;
}

}  // namespace cli::bench
