// The 16-bit floating-point formats, written apart from the library's so that neither can hide a
// fault in the other.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace standin {

template <int kFractionBits>
class Narrow {
 public:
  Narrow() = default;

  /// Rounds to nearest, with ties to even.
  explicit Narrow(double value) {
    if (std::isnan(value)) {
      bits_ = 0x7fff;
      return;
    }
    const int exponent = std::clamp(exponent_of(value), 1 - kBias, kBias + 1);
    // A carry out of the fraction lands in the exponent, where it belongs.
    const double steps = std::rint(std::abs(value) * power_of_two(kFractionBits - exponent));
    const double magnitude = ((exponent + kBias - 1) << kFractionBits) + steps;
    bits_ = static_cast<std::uint16_t>(std::min<double>(magnitude, kInfinity));
    if (std::signbit(value)) bits_ |= 0x8000;
  }

  explicit operator double() const {
    const int magnitude = bits_ & 0x7fff;
    if (magnitude > kInfinity) return std::numeric_limits<double>::quiet_NaN();
    const int field = std::max(magnitude >> kFractionBits, 1);
    const int steps = magnitude - ((field - 1) << kFractionBits);
    const double value = magnitude == kInfinity
                             ? std::numeric_limits<double>::infinity()
                             : steps * power_of_two(field - kBias - kFractionBits);
    return bits_ & 0x8000 ? -value : value;
  }

 private:
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr int kInfinity = (2 * kBias + 1) << kFractionBits;

  static int exponent_of(double value) {
    return static_cast<int>(std::bit_cast<std::uint64_t>(value) >> 52 & 0x7ff) - 1023;
  }
  static double power_of_two(std::int64_t exponent) {
    return std::bit_cast<double>((exponent + 1023) << 52);
  }

  std::uint16_t bits_;
};

using Half = Narrow<10>;
using BFloat = Narrow<7>;

}  // namespace standin
