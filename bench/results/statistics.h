// Tests of whether samples differ by more than chance.
#pragma once

#include <vector>

namespace cli::bench {

/// The one-sided p-value of the Mann-Whitney test that `high` tends to exceed `low`. It uses the
/// normal approximation, which errs towards chance in the far tail. Neither may be empty.
double rank_test(std::vector<double> low, const std::vector<double>& high);

/// The largest p-value that the Benjamini-Hochberg procedure accepts, or 0. If no test has a real
/// effect, the chance that it accepts any is at most `level`.
double discovery_limit(std::vector<double> p_values, double level);

}  // namespace cli::bench
