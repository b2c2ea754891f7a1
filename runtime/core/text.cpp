#include "runtime/core/text.h"

#include "runtime/support/text.h"

namespace accrue::detail {

std::string json_string(std::string_view text) {
  constexpr const char* kDigits = "0123456789abcdef";
  std::string json = "\"";
  for (const char c : valid_utf8(text)) {
    if (c == '"' || c == '\\') json += '\\';
    if (static_cast<unsigned char>(c) < ' ') {
      json += {'\\', 'u', '0', '0', kDigits[c >> 4], kDigits[c & 15]};
    } else {
      json += c;
    }
  }
  return json + '"';
}

std::string dot_text(std::string_view text) {
  std::string label;
  for (const char c : valid_utf8(text)) {
    if (c == '"' || c == '\\') label += '\\';
    label += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    if (c == '&') label += "amp;";  // Graphviz reads entities in plain labels too.
  }
  return label;
}

}  // namespace accrue::detail
