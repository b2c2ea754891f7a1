// Sorting a few keys by counting, which takes one launch where a radix sort takes several passes.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace accrue::detail::kernel::cuda {

inline constexpr std::int64_t kShortSort = 64;

/// Where a stable sort of `count` keys, which lie `stride` apart, puts the one at `position`.
ACCRUE_FN std::int64_t stable_rank(const std::int64_t* keys, std::int64_t count,
                                   std::int64_t stride, std::int64_t position) {
  const std::int64_t own = keys[position * stride];
  std::int64_t rank = 0;
#pragma unroll 1
  for (std::int64_t i = 0; i < count; ++i) {
    rank += i < position ? keys[i * stride] <= own : keys[i * stride] < own;
  }
  return rank;
}

}  // namespace accrue::detail::kernel::cuda
