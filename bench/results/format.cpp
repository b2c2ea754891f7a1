#include "bench/results/format.h"

#include <iomanip>
#include <sstream>

namespace cli::bench {
namespace {

std::string three_digits(double value, const char* unit) {
  return format_fixed(value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0) + " " + unit;
}

}  // namespace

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
  const int digits = ratio < 0.1 ? 3 : ratio < 10 ? 2 : ratio < 100 ? 1 : 0;
  const double scale = std::pow(10, digits);
  return format_fixed(std::floor(ratio * scale + 1e-9) / scale, digits) + "x";
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return text;
}

std::string format_error(double error) {
  std::ostringstream text;
  text << std::scientific << std::setprecision(2) << error;
  return error == 0 ? "0" : text.str();
}

}  // namespace cli::bench
