// How figures and names are written, for people and in files.
#pragma once

#include <array>
#include <cmath>

#include "bench/results/results.h"
#include "cli/support/text.h"
#include "runtime/support/text.h"

namespace cli::bench {

// In the order of the enumerators.
inline constexpr std::array kRoleNames{"accrue", "variant", "peer", "limit", "user"};
inline constexpr std::array kStatusNames{"measured", "simulated", "wrong", "skipped"};
inline constexpr std::array kUnitNames{"seconds", "bytes", "count"};

inline std::string name_of(Role role) { return kRoleNames.at(static_cast<int>(role)); }
inline std::string name_of(Status status) { return kStatusNames.at(static_cast<int>(status)); }
inline std::string name_of(Unit unit) { return kUnitNames.at(static_cast<int>(unit)); }

/// `text` with each byte that is not part of valid UTF-8 spelled out, as in `\xFF`. Unlike a
/// replacement character, that keeps two such names apart.
inline std::string as_utf8(std::string_view text) {
  return accrue::detail::valid_utf8(text, [](unsigned char byte) -> std::string {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    return {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
  });
}

/// Such as "12.3 us", "1.50 MiB" or "26049".
std::string format_value(double value, Unit unit);

/// Such as "0.99x". It is rounded down, so that a loss never reads as a draw.
std::string format_ratio(double ratio);

/// `digits` after the point.
std::string format_fixed(double value, int digits);

/// `text` with control characters replaced, so that it cannot disturb a terminal.
std::string printable(std::string text);

/// Such as "3.14e-05" or "0".
std::string format_error(double error);

/// Such as "12.3%" for 0.123.
inline std::string format_percent(double fraction) { return format_fixed(100 * fraction, 1) + "%"; }

/// Such as "+12.3%" for 1.123.
inline std::string format_change(double factor) {
  return (factor < 1 ? "-" : "+") + format_percent(std::abs(factor - 1));
}

/// Such as "1 row" or "2 rows".
inline std::string count_of(std::size_t count, const std::string& noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

struct List {
  std::string title;
  Strings lines;
  bool bad = false;  ///< The page draws it in red.
};

/// For a terminal. Nothing if there are no lines.
inline std::string text_of(const List& list) {
  std::string text;
  for (const std::string& line : list.lines) text += "  " + printable(line) + '\n';
  return text.empty() ? "" : '\n' + printable(list.title) + '\n' + text;
}

}  // namespace cli::bench
