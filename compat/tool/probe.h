// Finds out what an installed PyTorch is like, from its files alone.
#pragma once

#include "compat/tool/installation.h"

namespace cli {

inline constexpr const char* kOldStreams = "2.7-and-earlier";
inline constexpr const char* kNewStreams = "2.8-and-later";

/// A fact and how it is known, or else why it is not.
template <class T>
struct Finding {
  std::optional<T> value;
  std::string how;

  std::string text() const {
    if (!value) return "unknown";
    if constexpr (std::is_same_v<T, bool>) {
      return *value ? "yes" : "no";
    } else if constexpr (std::is_same_v<T, int>) {
      return std::to_string(*value);
    } else {
      return *value;
    }
  }
};

struct Probe {
  Installation installation;
  Finding<std::string> version;
  Finding<int> arguments;
  Finding<std::string> stream_design;
  Finding<std::string> node_pointer;
  Finding<int> cxx_standard;
  Finding<int> cxx_minimum;
  Finding<int> cxx11_abi;
  Finding<bool> add_exported;
  Strings warnings;

  /// Calls `visit(JSON key, label, finding)` for each finding, in the order of the report.
  void for_each(const auto& visit) const {
    visit("version", "version", version);
    visit("arguments", "arguments of add", arguments);
    visit("stream_design", "stream design", stream_design);
    visit("node_pointer", "node pointer", node_pointer);
    visit("cxx_standard", "C++ standard", cxx_standard);
    visit("cxx_minimum", "lowest C++ standard", cxx_minimum);
    visit("cxx11_abi", "_GLIBCXX_USE_CXX11_ABI", cxx11_abi);
    visit("add_exported", "add is exported", add_exported);
  }
};

Probe probe(const Installation& installation);

/// The standard, ABI flag and include paths that `torch` needs.
Strings flags_for(const Probe& torch);

}  // namespace cli
