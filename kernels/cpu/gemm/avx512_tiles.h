// The tile loop for AVX512-BF16, over a struct of instructions, which the tests replace by a model.
//
// vdpbf16ps adds to each float lane the products of a pair of bfloat16, one after the other. A tile
// of 8 rows by 2 vectors has enough independent sums to hide its latency.
#pragma once

#include "kernels/cpu/gemm/block_kernel.h"

namespace accrue::detail::kernel::cpu::gemm {

template <class Isa>
class Avx512Tiles {
 public:
  static constexpr BlockKernel kernel() {
    return {"AVX512-BF16", 2, kPairPanel, kRows, 1, 512, multiply};
  }

 private:
  static constexpr Index kRows = 8;
  static constexpr Index kLanes = 16;
  using Vector = typename Isa::Vector;

  static void multiply(const Block& block) {
    const Block p = block;  // vector stores may alias anything, but not a local
    for (Index row = 0; row < p.rows; row += kRows) {
      const Word* b = p.b.data;
      Index column = 0;
      for (; column + kPairPanel <= p.columns; column += kPairPanel, b += p.b.panel_stride) {
        tile<2>(p, row, column, b);
      }
      if (column < p.columns) tile<1>(p, row, column, b);
    }
  }

  template <Index Vectors>
  [[gnu::always_inline]] static void tile(const Block& p, Index row, Index column, const Word* b) {
    Vector sums[kRows * Vectors];
    const auto offset = [row, column](Index i, Index stride) {
      return (row + i / Vectors) * stride + column + i % Vectors * kLanes;
    };
#pragma GCC unroll 16
    for (Index i = 0; i < kRows * Vectors; ++i) {
      sums[i] = p.start ? Isa::load(p.start + offset(i, p.start_stride)) : Isa::zero();
    }

    const std::byte* a = p.a.from(row, 0).data;
    for (Index step = 0; step < p.steps; ++step, a += sizeof(Word), b += p.b.stride) {
      // The rows of the next tile, which are seldom in a cache when this is a weight.
      Isa::prefetch(a, (kRows + step % kRows) * p.a.stride);
      Vector right[Vectors];
#pragma GCC unroll 16
      for (Index v = 0; v < Vectors; ++v) right[v] = Isa::load(b + v * kLanes);
#pragma GCC unroll 16
      for (Index r = 0; r < kRows; ++r) {
        const Vector left = Isa::broadcast(a + r * p.a.stride);
#pragma GCC unroll 16
        for (Index v = 0; v < Vectors; ++v) {
          sums[r * Vectors + v] = Isa::dot(sums[r * Vectors + v], left, right[v]);
        }
      }
    }

#pragma GCC unroll 16
    for (Index i = 0; i < kRows * Vectors; ++i) {
      if (p.narrows) {
        Isa::narrow(sums[i], static_cast<std::uint16_t*>(p.c) + offset(i, p.c_stride));
      } else {
        Isa::store(sums[i], static_cast<float*>(p.c) + offset(i, p.c_stride));
      }
    }
  }
};

}  // namespace accrue::detail::kernel::cpu::gemm
