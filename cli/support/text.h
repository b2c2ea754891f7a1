// Small string and file helpers.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

namespace fs = std::filesystem;
using Strings = std::vector<std::string>;

/// The trimmed, non-empty pieces of `text` between any of the characters of `separators`.
Strings split(std::string_view text, std::string_view separators);

std::string join(const Strings& items, std::string_view separator);

inline void append(Strings& items, const Strings& more) {
  items.insert(items.end(), more.begin(), more.end());
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline std::string in_quotes(const std::string& text) { return "'" + text + "'"; }

/// The first group of every match of an extended regular expression. ^ and $ match at each line.
Strings find_all(const std::string& text, const std::string& pattern);

/// The first of those, or an empty string.
std::string find_first(const std::string& text, const std::string& pattern);

/// Sixteen hexadecimal digits that are the same in every run and build.
std::string digest(std::string_view text);

/// The value of an environment variable, or an empty string.
std::string environment(const char* name);

std::string read_file(const fs::path& path);
void write_file(const fs::path& path, std::string_view text);

/// The entries of `folder` whose names start with `prefix`, sorted. It need not exist.
std::vector<fs::path> entries(const fs::path& folder, std::string_view prefix = "");

}  // namespace cli
