// A check on a number that is given as a flag.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <string>

/// CLI::Range would let NaN through, and prints its bounds with six decimals.
inline CLI::Validator within(double low, double high, const std::string& wanted) {
  const auto check = [=](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    const bool good = !text.empty() && *end == '\0' && value >= low && value <= high;
    return good ? std::string() : "expected " + wanted + ", got '" + text + "'";
  };
  return {check, ""};
}
