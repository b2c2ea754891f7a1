// The figures that are derived from samples, and how they are written for people.
#pragma once

#include "bench/results/results.h"
#include "bench/results/statistics.h"

namespace cli::bench {

struct Figures {
  Estimate median;
  double spread = 0;  ///< The interquartile range, over the median.
  bool stable = false;
  std::optional<double> bytes_per_second;
  /// Its bandwidth, over the best of the case's limits.
  std::optional<double> share;
  /// Its median, over the baseline's: above 1, the baseline is ahead. That row and the limits have
  /// none.
  std::optional<Estimate> ratio;
};

/// Empty unless the row was measured. `baseline` is as in Results.
std::optional<Figures> figures_of(const Case& work, const Row& row,
                                  const std::string& baseline = "");

inline bool is_measured(const Row* row) { return row != nullptr && !row->samples.empty(); }

/// Only a stable row gets a verdict. Bytes and counts are exact, so they need just one sample.
inline bool is_stable(const Case& work, const Row& row) {
  return work.unit != Unit::Seconds || is_stable(row.samples);
}

// These are null if the case has no such row that was measured.

/// With no name, the first by accrue.
const Row* measured_row(const Case& work, const std::string& by);
/// With `at_best`, a peer that is not stable counts as fast as its interval allows. A verdict needs
/// that row to be stable.
const Row* best_peer(const Case& work, bool at_best);
const Row* best_limit(const Case& work);

/// The size of the case's sums in elements, as in its name. The axis `size` is in bytes.
std::optional<double> elements_of(const Case& work);

/// Such as "12.3 us", "1.50 MiB" or "26049".
std::string format_value(double value, Unit unit);

/// Such as "0.99x". It is rounded down, so that a loss never reads as a draw.
std::string format_ratio(double ratio);

/// `digits` after the point.
std::string format_fixed(double value, int digits);

/// `text` with control characters replaced, so that it cannot disturb a terminal.
std::string printable(std::string text);

}  // namespace cli::bench
