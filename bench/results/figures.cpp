#include "bench/results/figures.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

namespace cli::bench {
namespace {

bool is_measured(const Row& row) { return row.status == Status::Measured && !row.samples.empty(); }

double median_of(const Row& row) { return quantile(row.samples, 0.5); }

std::optional<double> bandwidth_of(const Row& row) {
  if (!is_measured(row) || row.bytes <= 0 || median_of(row) <= 0) return std::nullopt;
  return row.bytes / median_of(row);
}

std::string three_digits(double value, const char* unit) {
  return format_fixed(value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0) + " " + unit;
}

}  // namespace

double quantile(std::vector<double> samples, double fraction) {
  std::ranges::sort(samples);
  const double position = fraction * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                   position - static_cast<double>(below));
}

std::optional<Figures> figures_of(const Case& work, const Row& row) {
  if (!is_measured(row)) return std::nullopt;
  Figures figures{.median = median_of(row), .bytes_per_second = bandwidth_of(row)};
  if (figures.median > 0) {
    figures.spread = (quantile(row.samples, 0.75) - quantile(row.samples, 0.25)) / figures.median;
  }

  double limit = 0;
  for (const Row& other : work.rows) {
    if (other.role == Role::Limit) limit = std::max(limit, bandwidth_of(other).value_or(0));
  }
  if (limit > 0 && figures.bytes_per_second) figures.share = *figures.bytes_per_second / limit;

  const auto ours = std::ranges::find(work.rows, Role::Accrue, &Row::role);
  if (ours != work.rows.end() && ours->by != row.by && row.role != Role::Limit &&
      is_measured(*ours) && median_of(*ours) > 0) {
    figures.ratio = figures.median / median_of(*ours);
  }
  return figures;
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
