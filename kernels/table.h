// The kernels that run on the host, as the runtime calls them.
#pragma once

#include "kernels/op.h"

namespace accrue::detail::kernel {

using Kernel = Status (*)(const Call&) noexcept;

/// One position of Op::Accumulate, where the sum is contiguous and the term has one stride.
struct FlatSum {
  void* sum;
  const void* term;
  std::int64_t count;
  std::int64_t term_stride;
  ScalarType sum_type;
  ScalarType term_type;
};

/// Op::Accumulate on the CPU without a Call, to build which takes as long as adding a small tensor.
struct FlatAdders {
  using One = void (*)(void* sum, const void* term, std::int64_t count, double scale) noexcept;

  One one(ScalarType sum, ScalarType term) const {
    return by_types[floating_index(sum)][floating_index(term)];
  }

  std::array<std::array<One, kFloatingTypes>, kFloatingTypes> by_types;
  void (*list)(std::span<const FlatSum> sums, double scale) noexcept;
};

struct Table : OpTable<Kernel> {
  FlatAdders flat{};
  /// For operands of this type, see GemmParams::chained.
  std::int64_t (*chain_unit)(ScalarType type) noexcept = nullptr;
};

}  // namespace accrue::detail::kernel
