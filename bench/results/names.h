// How names are spelled in files.
#pragma once

#include <array>
#include <string_view>

#include "bench/results/results.h"
#include "runtime/support/text.h"

namespace cli::bench {

// In the order of the enumerators.
inline constexpr std::array kRoleNames{"accrue", "variant", "peer", "limit", "user"};
inline constexpr std::array kStatusNames{"measured", "simulated", "wrong", "skipped"};
inline constexpr std::array kUnitNames{"seconds", "bytes", "count"};

inline std::string name_of(Role role) { return kRoleNames.at(static_cast<int>(role)); }
inline std::string name_of(Status status) { return kStatusNames.at(static_cast<int>(status)); }
inline std::string name_of(Unit unit) { return kUnitNames.at(static_cast<int>(unit)); }

/// `text` with each byte that is not part of valid UTF-8 spelled out, as in `\xFF`. Unlike a
/// replacement character, that keeps two such names apart.
inline std::string as_utf8(std::string_view text) {
  return accrue::detail::valid_utf8(text, [](unsigned char byte) -> std::string {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    return {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
  });
}

}  // namespace cli::bench
