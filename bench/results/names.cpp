#include "bench/results/names.h"

#include <bit>

namespace cli::bench {
namespace {

/// The bytes in the first character of `text`, or 0 if it is not valid.
int first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const int length = std::countl_one(lead);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || std::ssize(text) < length) return 0;
  int code = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    code = code << 6 | (next & 0x3F);
  }
  const int least = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code >= least && code <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string as_utf8(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string valid;
  while (!text.empty()) {
    if (const int length = first_character(text); length > 0) {
      valid += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      const auto byte = static_cast<unsigned char>(text.front());
      valid += {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
      text.remove_prefix(1);
    }
  }
  return valid;
}

}  // namespace cli::bench
