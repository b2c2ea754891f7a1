#include "cli/support/text.h"

#include <regex.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <sstream>
#include <system_error>

#include "runtime/support/text.h"

namespace cli {

Strings split(std::string_view text, std::string_view separators) {
  constexpr std::string_view kBlank = " \t\r\n";
  Strings pieces;
  for (std::size_t start = 0; start < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view piece = text.substr(start, end - start);
    if (const std::size_t first = piece.find_first_not_of(kBlank); first != piece.npos) {
      pieces.emplace_back(piece.substr(first, piece.find_last_not_of(kBlank) + 1 - first));
    }
    start = end + 1;
  }
  return pieces;
}

std::string join(const Strings& items, std::string_view separator) {
  std::string text;
  for (const std::string& item : items) {
    if (&item != items.data()) text += separator;
    text += item;
  }
  return text;
}

std::string escape_markup(std::string_view text) {
  std::string xml;
  for (const char c : accrue::detail::valid_utf8(text)) {
    const std::string_view one(&c, 1);
    const bool is_control = static_cast<unsigned char>(c) < ' ' && !contains("\t\n\r", one);
    switch (c) {
      case '&': xml += "&amp;"; break;
      case '<': xml += "&lt;"; break;
      case '>': xml += "&gt;"; break;
      case '"': xml += "&quot;"; break;
      default: xml += is_control ? "\uFFFD" : one;
    }
    if (xml.ends_with("\uFFFE") || xml.ends_with("\uFFFF"))
      xml.replace(xml.size() - 3, 3, "\uFFFD");
  }
  return xml;
}

// std::regex recurses once for each character of a match, so a long line overflows the stack.
Strings find_all(const std::string& text, const std::string& pattern) {
  regex_t regex;
  if (regcomp(&regex, pattern.c_str(), REG_EXTENDED | REG_NEWLINE) != 0) {
    throw std::logic_error("bad regular expression " + in_quotes(pattern));
  }
  Strings found;
  regmatch_t match[2];
  const char* rest = text.c_str();
  for (int flags = 0; regexec(&regex, rest, 2, match, flags) == 0; flags = REG_NOTBOL) {
    found.emplace_back(rest + match[1].rm_so, rest + match[1].rm_eo);
    rest += match[0].rm_eo;
  }
  regfree(&regex);
  return found;
}

std::string find_first(const std::string& text, const std::string& pattern) {
  const Strings found = find_all(text, pattern);
  return found.empty() ? "" : found.front();
}

std::string digest(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  std::ostringstream digits;
  digits << std::hex << std::setfill('0') << std::setw(16) << hash;
  return digits.str();
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string read_file(const fs::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + in_quotes(path));
  }
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void write_file(const fs::path& path, std::string_view text) {
  std::ofstream file(path, std::ios::binary);
  if (!(file << text).flush()) {
    throw std::system_error(errno, std::generic_category(), "cannot write " + in_quotes(path));
  }
}

bool is_same_file(const fs::path& first, const fs::path& second) {
  std::error_code absent;
  return !first.empty() && !second.empty() &&
         (fs::equivalent(first, second, absent) ||
          fs::absolute(first).lexically_normal() == fs::absolute(second).lexically_normal());
}

std::vector<fs::path> entries(const fs::path& folder, std::string_view prefix) {
  std::vector<fs::path> found;
  if (!fs::is_directory(folder)) return found;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().native().starts_with(prefix)) found.push_back(entry.path());
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace cli
