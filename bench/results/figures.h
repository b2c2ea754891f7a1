// The figures that are derived from samples.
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

}  // namespace cli::bench
