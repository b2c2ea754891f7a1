// The flags of `accrue bench`.
#pragma once

#include <map>
#include <optional>

#include "cli/support/text.h"

namespace cli::bench {

/// An empty list stands for each suite's own defaults.
struct Options {
  Strings suites;
  bool all = false;
  std::string filter;
  bool list = false;
  bool profile = false;

  Strings devices;
  std::vector<int> threads;
  Strings sizes;
  Strings types;
  std::vector<int> offsets;
  std::vector<int> strides;
  std::vector<int> streams;
  Strings caches;
  Strings tensors;
  Strings strategies;
  std::vector<int> batches;
  Strings works;
  std::vector<int> micro_batches;
  std::vector<int> tokens;
  std::vector<int> widths;

  Strings kernels;
  Strings peers;
  std::map<std::string, std::string> peer_folders;  ///< By the peer's flag.
  bool no_compile = false;
  std::string compiler;
  Strings compile_flags;
  std::string cache_folder;

  std::optional<int> samples;
  std::optional<double> max_seconds;
  std::string baseline;
  double timeout_seconds = 120;
  std::string json;
  std::string csv;
  bool strict = false;
};

template <class T>
std::vector<T> given_or(const std::vector<T>& given, const std::vector<T>& otherwise) {
  return given.empty() ? otherwise : given;
}

}  // namespace cli::bench
