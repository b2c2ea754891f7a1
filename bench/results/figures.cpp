#include "bench/results/figures.h"

#include <algorithm>
#include <cmath>

namespace cli::bench {
namespace {

std::optional<double> bandwidth_of(const Row& row) {
  const double median = is_measured(&row) && row.bytes > 0 ? quantile(row.samples, 0.5) : 0;
  return median > 0 ? std::optional(row.bytes / median) : std::nullopt;
}

}  // namespace

std::optional<Figures> figures_of(const Case& work, const Row& row, const std::string& baseline) {
  if (!is_measured(&row)) return std::nullopt;
  Figures figures{.median = median_of(row.samples),
                  .stable = is_stable(work, row),
                  .bytes_per_second = bandwidth_of(row)};
  if (const double median = figures.median.value; median > 0) {
    figures.spread = (quantile(row.samples, 0.75) - quantile(row.samples, 0.25)) / median;
  }
  if (const Row* limit = best_limit(work); limit != nullptr && figures.bytes_per_second) {
    figures.share = *figures.bytes_per_second / *bandwidth_of(*limit);
  }
  const Row* base = measured_row(work, baseline);
  if (base != nullptr && base->by != row.by && row.role != Role::Limit &&
      quantile(base->samples, 0.5) > 0) {
    figures.ratio = ratio_of(row.samples, base->samples);
  }
  return figures;
}

const Row* measured_row(const Case& work, const std::string& by) {
  const Row* row = by.empty() ? find_row(work, Role::Accrue) : find_row(work, by);
  return is_measured(row) ? row : nullptr;
}

const Row* best_peer(const Case& work, bool at_best) {
  const Row* best = nullptr;
  double least = INFINITY;
  for (const Row& row : work.rows) {
    if (row.role != Role::Peer || !is_measured(&row)) continue;
    const Estimate median = median_of(row.samples);
    const double figure = at_best && !is_stable(work, row) ? median.low : median.value;
    if (figure < least) best = &row;
    least = std::min(least, figure);
  }
  return best;
}

const Row* best_limit(const Case& work) {
  const Row* best = nullptr;
  for (const Row& row : work.rows) {
    if (row.role != Role::Limit) continue;
    if (bandwidth_of(row) > (best != nullptr ? bandwidth_of(*best) : std::nullopt)) best = &row;
  }
  return best;
}

std::optional<double> elements_of(const Case& work) {
  if (!work.axes.contains("size") || !work.axes.contains("types")) return std::nullopt;
  const std::string& types = work.axes.at("types");
  const int element_size = types.starts_with("f64") ? 8 : types.starts_with("f32") ? 4 : 2;
  return std::strtod(work.axes.at("size").c_str(), nullptr) / element_size;
}

}  // namespace cli::bench
