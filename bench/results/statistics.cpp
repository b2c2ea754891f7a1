#include "bench/results/statistics.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace cli::bench {

double rank_test(std::vector<double> low, const std::vector<double>& high) {
  std::sort(low.begin(), low.end());
  double wins = 0;
  for (const double sample : high) {
    const auto [first, last] = std::equal_range(low.begin(), low.end(), sample);
    wins += static_cast<double>(first - low.begin()) + static_cast<double>(last - first) / 2;
  }
  const auto m = static_cast<double>(low.size());
  const auto n = static_cast<double>(high.size());
  // Ties would only lessen the variance, so leaving them out also errs towards chance.
  const double z = (wins - m * n / 2 - 0.5) / std::sqrt(m * n * (m + n + 1) / 12);
  return std::erfc(z / std::numbers::sqrt2) / 2;
}

double discovery_limit(std::vector<double> p_values, double level) {
  std::sort(p_values.begin(), p_values.end());
  const double step = level / static_cast<double>(p_values.size());
  for (std::size_t rank = p_values.size(); rank > 0; --rank) {
    if (p_values[rank - 1] <= step * static_cast<double>(rank)) return p_values[rank - 1];
  }
  return 0;
}

}  // namespace cli::bench
