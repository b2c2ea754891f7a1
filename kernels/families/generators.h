// Generators, which fill the contiguous out[0]. A random element depends only on its position and
// on a RandomTicket, which is the Params of those that name none.
//
// Arange       start + i * step, in Call::compute: ArangeParams<double> or <std::int64_t>
// Uniform      in [0, 1), also after rounding to the output type
// Normal       with mean 0 and variance 1
// RandomInt    in [low, high), into any type: RandomIntParams
// DropoutMask  0 with `probability`, and otherwise 1 / (1 - probability): DropoutParams
// Permutation  of 0 .. count - 1, into any type
#pragma once

#include <cstdint>

namespace accrue::detail::kernel {

template <class T>
struct ArangeParams {
  T start;
  T step;
};

/// Philox4x32-10's key, and the half of its counter that is not the element's position.
struct RandomTicket {
  std::int64_t seed;
  std::int64_t call;
  /// If not null, a seed and a call in the device's memory, to add to these when the kernel runs.
  /// That is how each replay of a graph gets new numbers.
  const std::int64_t* base = nullptr;
};

struct RandomIntParams {
  RandomTicket ticket;
  std::int64_t low;
  std::int64_t high;
};

struct DropoutParams {
  RandomTicket ticket;
  double probability;
};

}  // namespace accrue::detail::kernel
