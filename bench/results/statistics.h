// How well samples pin down a median. docs/benchmark-results.md gives the method.
#pragma once

#include <vector>

namespace cli::bench {

/// In the order taken.
using Samples = std::vector<double>;

/// Neighbouring samples are alike, so intervals come from the medians of this many runs of them.
inline constexpr std::size_t kBatches = 9;
/// No confidence interval can be had from fewer.
inline constexpr std::size_t kFewestSamples = 5;

/// A value and its confidence interval, of about 95%.
struct Estimate {
  double value = 1;
  double low = value;
  double high = value;

  /// The longer arm of the interval, as a fraction of the value.
  double margin() const;
  /// With one more independent error, given as a logarithm.
  Estimate widened(double error) const;
};

/// For independent estimates.
Estimate operator/(const Estimate& a, const Estimate& b);

/// Interpolates between the sorted samples, of which there is at least one.
double quantile(Samples samples, double fraction);

Estimate median_of(const Samples& samples);

/// The ratio of the medians of two rows that were sampled in turns. What slowed both at once does
/// not widen the interval.
Estimate ratio_of(const Samples& a, const Samples& b);

/// Whether the median of these times is known well enough for a verdict.
bool is_stable(const Samples& times);

}  // namespace cli::bench
