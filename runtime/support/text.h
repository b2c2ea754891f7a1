// Making outside text fit to show.
#pragma once

#include <string>
#include <string_view>
#include <typeinfo>

namespace accrue::detail {

inline std::string replacement_character(unsigned char /*byte*/) { return "\xEF\xBF\xBD"; }

/// `text`, with `replace(byte)` in place of each byte that is not part of well-formed UTF-8.
std::string valid_utf8(std::string_view text,
                       std::string (*replace)(unsigned char) = replacement_character);

/// The readable form of a symbol or of a `typeid` name, or `name` itself if it is neither.
std::string demangle(const std::string& name);
inline std::string type_name(const std::type_info& type) { return demangle(type.name()); }

}  // namespace accrue::detail
