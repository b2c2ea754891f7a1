// Texts for the `std::string_view` members of public structs.
#pragma once

#include <string_view>

namespace accrue::detail {

/// A copy of `text` that lasts until the program ends. Equal texts share one copy.
std::string_view intern(std::string_view text);

}  // namespace accrue::detail
