// Putting users' names into other languages as plain text.
#pragma once

#include <string>
#include <string_view>

namespace accrue::detail {

// Both replace bytes that are not UTF-8 with U+FFFD.

/// A JSON string, with its quotes.
std::string json_string(std::string_view text);

/// The inside of a quoted Graphviz label. Control characters become spaces.
std::string dot_text(std::string_view text);

}  // namespace accrue::detail
