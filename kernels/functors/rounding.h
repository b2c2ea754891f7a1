// Stochastic rounding, in integer arithmetic so that every back end gives the same bits.
#pragma once

#include <bit>
#include <cmath>

#include "kernels/families/generators.h"
#include "kernels/functors/random.h"

namespace accrue::detail::kernel {

class StochasticRounding {
 public:
  ACCRUE_SCALAR_FN StochasticRounding(RandomTicket ticket, ScalarType type)
      : key_(random::block_at(ticket, 0).words[0]), to_float16_(type == kFloat16) {}

  /// A float that the half-precision type holds exactly, or that overflows it.
  ACCRUE_SCALAR_FN float operator()(float x, std::int64_t position) const {
    // float16's subnormals are evenly spaced, like the floats just above its least normal number.
    const float shift = to_float16_ && std::fabs(x) < 0x1p-14F ? std::copysign(0x1p-14F, x) : 0.0F;
    const std::uint32_t dropped = to_float16_ ? 0x1FFF : 0xFFFF;
    const std::uint32_t bits =
        std::bit_cast<std::uint32_t>(x + shift) + (noise(position) & dropped);
    return x - x == 0 ? std::bit_cast<float>(bits & ~dropped) - shift : x;  // NOLINT(*-redundant-*)
  }

 private:
  // Each call has a key of its own, so one element's noise is independent from sum to sum. The
  // mixing only has to tell elements apart, which takes far less than a block of Philox.
  ACCRUE_SCALAR_FN std::uint32_t noise(std::int64_t position) const {
    std::uint32_t x = static_cast<std::uint32_t>(position) * 0x9E3779B9U + key_;
    x = (x ^ x >> 16) * 0x85EBCA6BU;
    x = (x ^ x >> 13) * 0xC2B2AE35U;
    return x ^ x >> 16;
  }

  std::uint32_t key_;
  bool to_float16_;
};

}  // namespace accrue::detail::kernel
