// The figures that are derived from samples, and how they are written for people.
#pragma once

#include "bench/results/results.h"

namespace cli::bench {

struct Figures {
  double median = 0;
  double spread = 0;  ///< The interquartile range, over the median.
  std::optional<double> bytes_per_second;
  /// Its bandwidth, over the best of the case's limits.
  std::optional<double> share;
  /// Its median, over that of the case's first row by accrue: above 1, accrue is ahead. That row
  /// and the limits have none.
  std::optional<double> ratio;
};

/// Empty unless the row was measured.
std::optional<Figures> figures_of(const Case& work, const Row& row);

/// Interpolates between the sorted samples, of which there is at least one.
double quantile(std::vector<double> samples, double fraction);

/// Such as "12.3 us", "1.50 MiB" or "26049".
std::string format_value(double value, Unit unit);

/// Such as "0.99x". It is rounded down, so that a loss never reads as a draw.
std::string format_ratio(double ratio);

/// `digits` after the point.
std::string format_fixed(double value, int digits);

/// `text` with control characters replaced, so that it cannot disturb a terminal.
std::string printable(std::string text);

}  // namespace cli::bench
