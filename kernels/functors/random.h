// Counter-based random numbers: each depends only on its seed, call and position, so any number of
// threads or devices produce the same ones.
#pragma once

#include <cmath>
#include <cstdint>

#include <accrue/dtype.h>
#include "kernels/families/generators.h"
#include "kernels/scalar_fn.h"

namespace accrue::detail::kernel::random {

/// 128 random bits.
struct Block {
  std::uint32_t words[4];

  ACCRUE_SCALAR_FN std::uint64_t pair(int which) const {
    return std::uint64_t{words[2 * which + 1]} << 32 | words[2 * which];
  }
};

/// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). The seed is its key; `index` is the low
/// half of its counter and `call` the high half.
ACCRUE_SCALAR_FN Block philox(std::uint64_t seed, std::uint64_t call, std::uint64_t index) {
  using Word = std::uint32_t;
  Word key0 = static_cast<Word>(seed);
  Word key1 = static_cast<Word>(seed >> 32);
  Block x{{static_cast<Word>(index), static_cast<Word>(index >> 32), static_cast<Word>(call),
           static_cast<Word>(call >> 32)}};
  for (int round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * x.words[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * x.words[2];
    x = {{static_cast<Word>(second >> 32) ^ x.words[1] ^ key0, static_cast<Word>(second),
          static_cast<Word>(first >> 32) ^ x.words[3] ^ key1, static_cast<Word>(first)}};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return x;
}

/// The same ticket without a base. Only a kernel can call it.
ACCRUE_SCALAR_FN RandomTicket resolved(RandomTicket ticket) {
  if (!ticket.base) return ticket;
  return {ticket.seed + ticket.base[0], ticket.call + ticket.base[1]};
}

ACCRUE_SCALAR_FN Block block_at(RandomTicket ticket, std::uint64_t index) {
  const RandomTicket now = resolved(ticket);
  return philox(now.seed, now.call, index);
}

/// A block gives four floats or two doubles.
template <class T>
inline constexpr int kPerBlock = sizeof(Block) / sizeof(T);

/// Number `which` of a block, in [0, 1).
template <class T>
ACCRUE_SCALAR_FN T uniform(const Block& block, int which) {
  if constexpr (sizeof(T) == 4) {
    return static_cast<T>(block.words[which] >> 8) * 0x1p-24F;
  } else {
    return static_cast<T>(block.pair(which) >> 11) * 0x1p-53;
  }
}

/// The most that `uniform` may give for `type`. Rounding to half precision would otherwise reach 1.
template <class T>
constexpr T uniform_limit(ScalarType type) {
  return type == kFloat16 ? 1 - 0x1p-11 : type == kBFloat16 ? 1 - 0x1p-8 : 1;
}

/// Box and Muller's transform, a pair at a time. `Trig` has the back end's `sin` and `cos`.
template <class Trig, class T>
ACCRUE_SCALAR_FN void normals(const Block& block, T* out) {
  for (int i = 0; i < kPerBlock<T>; i += 2) {
    const T radius = std::sqrt(T(-2) * std::log(T(1) - uniform<T>(block, i)));
    const T angle = T(6.2831853071795865) * uniform<T>(block, i + 1);
    out[i] = radius * Trig::cos(angle);
    out[i + 1] = radius * Trig::sin(angle);
  }
}

/// Whether word `which` falls among the share `probability` of all words.
ACCRUE_SCALAR_FN bool happens(const Block& block, int which, double probability) {
  return static_cast<double>(block.words[which]) < probability * 0x1p32;
}

/// An integer below `range`. Scaling all 128 bits leaves a bias under 2^-64, without retries.
ACCRUE_SCALAR_FN std::uint64_t below(const Block& block, std::uint64_t range) {
  const __uint128_t carry = __uint128_t{block.pair(0)} * range >> 64;
  return static_cast<std::uint64_t>((__uint128_t{block.pair(1)} * range + carry) >> 64);
}

/// A random permutation of [0, count) whose elements can be found in any order. It is a Feistel
/// network over a power of four, applied again until the result is in range.
class Permutation {
 public:
  ACCRUE_SCALAR_FN Permutation(std::uint64_t seed, std::uint64_t call, std::uint64_t count)
      : count_(count) {
    while (half_bits_ < 32 && std::uint64_t{1} << 2 * half_bits_ < count) ++half_bits_;
    for (int round = 0; round < kRounds; round += 4) {
      const Block block = philox(seed, call, round / 4);
      for (int i = 0; i < 4; ++i) keys_[round + i] = block.words[i];
    }
  }

  ACCRUE_SCALAR_FN std::uint64_t operator()(std::uint64_t position) const {
    std::uint64_t left = position >> half_bits_;
    std::uint64_t right = position - (left << half_bits_);
    do {
      for (int round = 0; round < kRounds; round += 2) {
        left ^= scramble(right ^ keys_[round]);
        right ^= scramble(left ^ keys_[round + 1]);
      }
      position = left << half_bits_ | right;
    } while (position >= count_);
    return position;
  }

 private:
  static constexpr int kRounds = 12;

  ACCRUE_SCALAR_FN std::uint64_t scramble(std::uint64_t x) const {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    x *= kGoldenRatio;
    return (x ^ x >> 32) * kGoldenRatio >> (64 - half_bits_);
  }

  std::uint64_t count_;
  int half_bits_ = 3;  // narrower networks favour some permutations
  std::uint32_t keys_[kRounds];
};

}  // namespace accrue::detail::kernel::random
