#include "bench/driver/quantities.h"

#include <cmath>

#include "bench/worker/layout.h"

namespace cli::bench {
namespace {

constexpr std::pair<const char*, std::int64_t> kSuffixes[] = {
    {"Ti", 1LL << 40}, {"T", 1'000'000'000'000}, {"Gi", 1 << 30}, {"G", 1'000'000'000},
    {"Mi", 1 << 20},   {"M", 1'000'000},         {"Ki", 1 << 10}, {"K", 1'000},
    {"k", 1'000}};

accrue::ScalarType parse_type(const std::string& name, const std::string& whole) {
  if (const auto type = worker::type_named(name)) return *type;
  throw std::runtime_error(
      "--types takes f16, bf16, f32, f64, a pair such as f32+=bf16, or all, not " +
      in_quotes(whole));
}

/// NaN unless it is a number with a suffix, or a power.
double number_in(const std::string& text) {
  const auto number = [](const std::string& digits) {
    return std::strtod(digits.c_str(), nullptr);
  };
  if (const std::string base = find_first(text, "^([0-9]+)\\^[0-9]+$"); !base.empty()) {
    return std::pow(number(base), number(text.substr(base.size() + 1)));
  }
  const std::string digits = find_first(text, "^([0-9]+(\\.[0-9]+)?)");
  if (digits.empty()) return NAN;
  if (digits == text) return number(digits);
  for (const auto& [suffix, factor] : kSuffixes) {
    if (text == digits + suffix) return number(digits) * static_cast<double>(factor);
  }
  return NAN;
}

}  // namespace

std::string Types::text() const {
  return std::string(worker::short_name(sum)) + "+=" + worker::short_name(term);
}

std::vector<Types> parse_types(const Strings& texts) {
  std::vector<Types> pairs;
  for (const std::string& text : texts) {
    if (text == "all") {
      const auto all = {accrue::kFloat32, accrue::kBFloat16, accrue::kFloat16, accrue::kFloat64};
      for (const auto sum : all) {
        for (const auto term : all) pairs.push_back({sum, term});
      }
      continue;
    }
    const std::string mark = contains(text, "+=") ? "+=" : ":";
    const std::size_t at = text.find(mark);
    const std::string term = at == std::string::npos ? text : text.substr(at + mark.size());
    pairs.push_back({parse_type(text.substr(0, at), text), parse_type(term, text)});
  }
  return pairs;
}

std::int64_t parse_size(const std::string& text, std::int64_t element_size) {
  const bool bytes = text.ends_with('B');
  const double count =
      bytes ? number_in(text.substr(0, text.size() - 1)) / static_cast<double>(element_size)
            : number_in(text);
  const std::string flag = "--size " + in_quotes(text);
  if (std::isnan(count)) {
    throw std::runtime_error(flag + " is not a size such as 300, 64K, 1Mi, 2^20 or 8MiB");
  }
  if (count > 0x1p50) throw std::runtime_error(flag + " is beyond any machine's memory");
  if (count < 1 || std::abs(count - std::round(count)) > count * 0x1p-50) {
    throw std::runtime_error(flag + " is not a whole, positive number of " +
                             (bytes ? std::to_string(element_size) + "-byte " : "") + "elements");
  }
  return std::llround(count);
}

std::string format_size(std::int64_t elements) {
  for (const auto& [suffix, factor] : kSuffixes) {
    if (elements % factor == 0) return std::to_string(elements / factor) + suffix;
  }
  return std::to_string(elements);
}

}  // namespace cli::bench
