// Small string and file helpers.
#pragma once

#include <algorithm>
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

inline Strings concat(std::initializer_list<Strings> lists) {
  Strings all;
  for (const Strings& list : lists) append(all, list);
  return all;
}

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

inline bool is_one_of(const std::string& item, const Strings& items) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

inline std::string in_quotes(const std::string& text) { return "'" + text + "'"; }

/// For HTML or XML. What XML does not allow becomes U+FFFD.
std::string escape_markup(std::string_view text);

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

/// Whether both paths lead to one file, which need not exist yet. An empty path leads to none.
bool is_same_file(const fs::path& first, const fs::path& second);

/// The entries of `folder` whose names start with `prefix`, sorted. It need not exist.
std::vector<fs::path> entries(const fs::path& folder, std::string_view prefix = "");

}  // namespace cli
