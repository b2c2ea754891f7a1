#include "runtime/core/text.h"

#include <bit>

namespace accrue::detail {
namespace {

/// The length of the well-formed sequence of several bytes that starts `text`, or 0.
std::size_t sequence_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t point = lead & (0x7F >> length);
  for (std::size_t i = 1; i < length; ++i) {
    if ((text[i] & 0xC0) != 0x80) return 0;
    point = point << 6 | (text[i] & 0x3F);
  }
  constexpr char32_t kLeast[] = {0x80, 0x800, 0x10000};
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point >= kLeast[length - 2] && point <= 0x10FFFF && !surrogate ? length : 0;
}

template <class Escape>
std::string escaped(std::string_view text, const Escape& escape_ascii) {
  std::string result;
  for (std::size_t length = 0; !text.empty(); text.remove_prefix(length > 0 ? length : 1)) {
    length = sequence_length(text);
    if (length > 0) {
      result += text.substr(0, length);
    } else {
      result += (text[0] & 0x80) != 0 ? "\xEF\xBF\xBD" : escape_ascii(text[0]);
    }
  }
  return result;
}

}  // namespace

std::string json_string(std::string_view text) {
  const auto escape = [](char c) -> std::string {
    constexpr const char* kDigits = "0123456789abcdef";
    if (c < ' ') return {'\\', 'u', '0', '0', kDigits[c >> 4], kDigits[c & 15]};
    if (c == '"' || c == '\\') return {'\\', c};
    return {c};
  };
  return std::string("\"").append(escaped(text, escape)).append("\"");
}

std::string dot_text(std::string_view text) {
  return escaped(text, [](char c) -> std::string {
    if (c == '"' || c == '\\') return {'\\', c};
    if (c == '&') return "&amp;";  // Graphviz reads entities in plain labels too.
    return {c < ' ' ? ' ' : c};
  });
}

}  // namespace accrue::detail
