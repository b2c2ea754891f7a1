// Figures and counts as they appear in messages and on the page.
#pragma once

#include <cmath>
#include <sstream>

#include "bench/results/figures.h"
#include "cli/support/text.h"

namespace cli::bench {

/// Such as "3.14e-05" or "0".
inline std::string format_error(double error) {
  if (error == 0) return "0";
  std::ostringstream text;
  text.precision(2);
  text << std::scientific << error;
  return text.str();
}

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
