// What the examples' command lines share.
#pragma once

#include <CLI/CLI.hpp>
#include <cstdio>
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

/// Parses the flags, and returns what `run` does. Any error is printed, and gives status 2.
template <class Arguments>
int parse_and_run(int argc, char** argv, void (*add_flags)(CLI::App&, Arguments&),
                  int (*run)(const Arguments&), const Arguments& defaults = {}) {
  constexpr int kBadInput = 2;
  try {
    Arguments arguments = defaults;
    CLI::App app;
    add_flags(app, arguments);
    try {
      app.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? EXIT_SUCCESS : kBadInput;
    }
    return run(arguments);
  } catch (const std::exception& error) {
    std::fflush(stdout);
    std::fprintf(stderr, "error: %s\n", error.what());
    return kBadInput;
  }
}
