// Sine and cosine. CUDA's own reduce a large angle in local memory, which every thread of their
// kernel then has to have; these do it in registers.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace accrue::detail::kernel::cuda {

/// The bits of 1 / pi. The point is after the first word.
static __constant__ const std::uint64_t kInversePi[] = {
    0x0000000000000000, 0x517CC1B727220A94, 0xFE13ABE8FA9A6EE0, 0x6DB14ACC9E21C820,
    0xFF28B1D5EF5DE2B0, 0xDB92371D2126E970, 0x0324977504E8C90E, 0x7F0EF58E5894D39F,
    0x74411AFA975DA242, 0x74CE38135A2FBF20, 0x9CC8EB1CC1A99CFA, 0x4E422FC5DEFC941D,
    0x8FFC4BFFEF02CC07, 0xF79788C5AD05368F, 0xB69B3F6793E584DB, 0xA7A31FB34F2FF516,
    0xBA93DD63F5F2F8BD, 0x9E839CFBC5294975, 0x35FDAFD88FC6AE84, 0x2B0198237E3DB5D5};

/// An angle of quarters * pi / 2 + rest * pi, where |rest| <= 1 / 4.
struct Angle {
  unsigned quarters;
  double rest;
};

/// Payne and Hanek's method: only the bits of 1 / pi near the exponent of `x`, which is finite and
/// not negative, affect the product modulo 2.
ACCRUE_FN Angle reduce_angle(double x) {
  if (x < 0.75) return {0, x * 0.31830988618379067};
  const auto bits = static_cast<std::uint64_t>(__double_as_longlong(x));
  const std::uint64_t mantissa = bits << 12 >> 12 | std::uint64_t{1} << 52;
  const unsigned first = static_cast<unsigned>(bits >> 52) - 1075 + 63;
  const auto window = [=](unsigned word) -> __uint128_t {
    const std::uint64_t* words = kInversePi + first / 64 + word;
    return words[0] << first % 64 | words[1] >> 1 >> (63 - first % 64);
  };
  // In units of 2^-128 turns.
  const __uint128_t turns =
      (mantissa * window(0) << 64) + mantissa * window(1) + (mantissa * window(2) >> 64);
  const auto quarters = static_cast<unsigned>((turns + (__uint128_t{1} << 125)) >> 126);
  const __uint128_t rest = turns << 2;
  const bool negative = rest >> 127 != 0;
  const __uint128_t size = negative ? -rest : rest;
  const double magnitude = static_cast<double>(static_cast<std::uint64_t>(size >> 64)) * 0x1p-65 +
                           static_cast<double>(static_cast<std::uint64_t>(size)) * 0x1p-129;
  return {quarters, negative ? -magnitude : magnitude};
}

/// sin(|x| + shift * pi / 2).
template <class T>
ACCRUE_FN T shifted_sine(T x, unsigned shift) {
  if (!isfinite(x)) return x - x;
  const Angle angle = reduce_angle(fabs(x));
  const unsigned quarters = angle.quarters + shift;
  const auto rest = static_cast<T>(angle.rest);
  const T value = quarters % 2 == 0 ? sinpi(rest) : cospi(rest);
  return quarters % 4 < 2 ? value : -value;
}

struct Trig {
  template <class T>
  static ACCRUE_FN T sin(T x) {
    if (fabs(x) < T(0x1p-27)) return x;
    return x < 0 ? -shifted_sine(x, 0) : shifted_sine(x, 0);
  }

  template <class T>
  static ACCRUE_FN T cos(T x) {
    return shifted_sine(x, 1);
  }
};

}  // namespace accrue::detail::kernel::cuda
