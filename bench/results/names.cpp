#include "bench/results/names.h"

#include "runtime/support/text.h"

namespace cli::bench {

std::string as_utf8(std::string_view text) {
  return accrue::detail::valid_utf8(text, [](unsigned char byte) -> std::string {
    constexpr std::string_view kDigits = "0123456789ABCDEF";
    return {'\\', 'x', kDigits[byte / 16], kDigits[byte % 16]};
  });
}

}  // namespace cli::bench
