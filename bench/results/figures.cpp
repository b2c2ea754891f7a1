#include "bench/results/figures.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace cli::bench {
namespace {

std::optional<double> bandwidth_of(const Row& row) {
  const double median = is_measured(&row) && row.bytes > 0 ? quantile(row.samples, 0.5) : 0;
  return median > 0 ? std::optional(row.bytes / median) : std::nullopt;
}

std::string three_digits(double value, const char* unit) {
  return format_fixed(value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0) + " " + unit;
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

std::string format_fixed(double value, int digits) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(digits) << value;
  return text.str();
}

std::string format_value(double value, Unit unit) {
  if (unit == Unit::Count) return format_fixed(value, value == std::floor(value) ? 0 : 1);
  if (unit == Unit::Bytes) {
    if (value < 0x1p10) return format_fixed(value, 0) + " B";
    if (value < 0x1p20) return three_digits(value / 0x1p10, "KiB");
    return value < 0x1p30 ? three_digits(value / 0x1p20, "MiB")
                          : three_digits(value / 0x1p30, "GiB");
  }
  if (value < 1e-6) return three_digits(value * 1e9, "ns");
  if (value < 1e-3) return three_digits(value * 1e6, "us");
  return value < 1 ? three_digits(value * 1e3, "ms") : three_digits(value, "s");
}

std::string format_ratio(double ratio) {
  const int digits = ratio < 10 ? 2 : ratio < 100 ? 1 : 0;
  const double scale = std::pow(10, digits);
  return format_fixed(std::floor(ratio * scale + 1e-9) / scale, digits) + "x";
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

}  // namespace cli::bench
