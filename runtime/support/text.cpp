#include "runtime/support/text.h"

#include <cxxabi.h>

#include <bit>
#include <cstdlib>
#include <memory>

namespace accrue::detail {
namespace {

/// The bytes in the first character of `text`, or 0 if it is not well formed.
std::size_t utf8_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t length = std::countl_one(lead);
  if (length == 0) return 1;
  if (length == 1 || length > 4 || length > text.size()) return 0;
  char32_t point = lead & (0x7F >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xC0) != 0x80) return 0;
    point = point << 6 | (next & 0x3F);
  }
  constexpr char32_t kLeast[] = {0x80, 0x800, 0x10000};
  const bool surrogate = point >= 0xD800 && point <= 0xDFFF;
  return point >= kLeast[length - 2] && point <= 0x10FFFF && !surrogate ? length : 0;
}

}  // namespace

std::string valid_utf8(std::string_view text, std::string (*replace)(unsigned char)) {
  std::string valid;
  while (!text.empty()) {
    const std::size_t length = utf8_length(text);
    valid += length > 0 ? text.substr(0, length) : replace(text[0]);
    text.remove_prefix(length > 0 ? length : 1);
  }
  return valid;
}

std::string demangle(const std::string& name) {
  const std::unique_ptr<char, void (*)(void*)> readable(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), std::free);
  return readable ? readable.get() : name;
}

}  // namespace accrue::detail
