// The sizes in which memory is cached: eight to each doubling, so under 12.5% is wasted.
#pragma once

#include <bit>
#include <cstddef>

namespace accrue::detail {

struct SizeClass {
  static constexpr std::size_t kCount = 8 * 56;

  explicit constexpr SizeClass(std::size_t request) {
    const std::size_t last = request ? request - 1 : 0;
    const std::size_t shift = std::bit_width(last | 0xFFF) - 4;  // steps of at least 256 bytes
    const std::size_t steps = last >> shift;
    index = 8 * (shift - 8) + steps;
    bytes = (steps + 1) << shift;
  }

  std::size_t index = 0;
  std::size_t bytes = 0;
};

}  // namespace accrue::detail
