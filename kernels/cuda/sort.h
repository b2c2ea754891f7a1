// CUB's device-wide algorithms, which take long enough to compile to have a file of their own.
#pragma once

#include "kernels/cuda/cuda.h"

namespace accrue::detail::kernel::cuda {

struct Pairs {
  std::int64_t* keys;
  std::int64_t* values;
};

inline Pairs scratch_pairs(std::int64_t count, Context& context) {
  return {context.scratch_of<std::int64_t>(count), context.scratch_of<std::int64_t>(count)};
}

/// Sorts by the low `bits` of the keys, and keeps equal keys in order. The result is either in
/// `pairs` or in scratch memory.
Pairs sort_pairs(Pairs pairs, std::int64_t count, int bits, Context& context);

/// Copies the first of each run of equal values, and writes how many there are.
void copy_distinct(const std::int64_t* values, std::int64_t count, std::int64_t* distinct,
                   std::int64_t* found, Context& context);

}  // namespace accrue::detail::kernel::cuda
