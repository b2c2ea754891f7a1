// Attention's dropout, which keeps what Op::DropoutMask would in a tensor of all the scores.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/functors/generators.h"

namespace accrue::detail::kernel::cuda {

struct Dropout {
  Dropout() = default;
  explicit Dropout(const DropoutParams& settings)
      : params(settings),
        factor(static_cast<float>(generators::DropoutMask(settings).choices[0])) {}

  ACCRUE_FN bool is_on() const { return params.probability > 0; }

  /// Bit i says whether the score at position_of(i) is kept, for i below `count`.
  template <class PositionOf>
  ACCRUE_FN std::uint64_t kept(int count, const PositionOf& position_of) const {
    if (!is_on()) return ~std::uint64_t{0};
    const RandomTicket ticket = random::resolved(params.ticket);
    std::uint64_t bits = 0;
    random::Block block{};
    std::int64_t block_index = -1;
#pragma unroll 1
    for (int i = 0; i < count; ++i) {
      const std::int64_t position = position_of(i);
      if (position >> 2 != block_index)
        block = random::block_at(ticket, block_index = position >> 2);
      // An index that is not a constant would put the block in local memory.
      const std::uint64_t pair = (position & 2) != 0 ? block.pair(1) : block.pair(0);
      const auto word = static_cast<std::uint32_t>(pair >> (position & 1) * 32);
      bits |= std::uint64_t{!random::happens({{word}}, 0, params.probability)} << i;
    }
    return bits;
  }

  DropoutParams params;
  float factor;  ///< For what is kept.
};

}  // namespace accrue::detail::kernel::cuda
