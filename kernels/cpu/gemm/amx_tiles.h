// The tile loop for AMX, over a struct of instructions, which the tests replace by a model.
//
// AMX has eight registers of 16 rows by 16 words. Registers 0 to 3 hold 2 x 2 tiles of sums, 4 and
// 5 the left operand, and 6 and 7 the right one. tdpbf16ps sums 32 terms and then adds them to a
// sum, so the bits depend on where each group of 32 starts.
#pragma once

#include "kernels/cpu/gemm/block_kernel.h"

namespace accrue::detail::kernel::cpu::gemm {

/// What ldtilecfg reads.
struct alignas(64) TileConfig {
  std::uint8_t palette = 1;
  std::uint8_t start_row = 0;
  std::uint8_t reserved[14] = {};
  std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};

template <class Isa>
class AmxTiles {
 public:
  static constexpr BlockKernel kernel() {
    return {"AMX", 2, kPairPanel, kSide, kSide, 320, multiply, configure, Isa::release};
  }

 private:
  static constexpr Index kSide = 16;
  static constexpr Index kWord = sizeof(Word);

  // The host program's own AMX code may have replaced the configuration since the last call.
  static void configure() {
    static constexpr TileConfig kConfig;
    Isa::configure(kConfig);
  }

  static void multiply(const Block& block) {
    const Block p = block;
    Index row = 0;
    for (; row + 2 * kSide <= p.rows; row += 2 * kSide) strip<true>(p, row);
    if (row < p.rows) strip<false>(p, row);
  }

  template <bool kTall>
  static void strip(const Block& p, Index row) {
    const Word* b = p.b.data;
    Index column = 0;
    for (; column + kPairPanel <= p.columns; column += kPairPanel, b += p.b.panel_stride) {
      tiles<kTall, true>(p, row, column, b);
    }
    if (column < p.columns) tiles<kTall, false>(p, row, column, b);
  }

  template <bool kTall, bool kWide>
  static void tiles(const Block& p, Index row, Index column, const Word* b) {
    start<0>(p, row, column);
    if (kWide) start<1>(p, row, column + kSide);
    if (kTall) start<2>(p, row + kSide, column);
    if (kTall && kWide) start<3>(p, row + kSide, column + kSide);

    // The right operand passes through once, and the hint keeps it from evicting the left one.
    const std::byte* a = p.a.from(row, 0).data;
    for (Index step = 0; step < p.steps; step += kSide) {
      Isa::template load<4>(a + step * kWord, p.a.stride);
      Isa::template stream<6>(b + step * p.b.stride, p.b.stride * kWord);
      Isa::template dot<0, 4, 6>();
      if (kWide) {
        Isa::template stream<7>(b + step * p.b.stride + kSide, p.b.stride * kWord);
        Isa::template dot<1, 4, 7>();
      }
      if (kTall) {
        Isa::template load<5>(a + step * kWord + kSide * p.a.stride, p.a.stride);
        Isa::template dot<2, 5, 6>();
        if (kWide) Isa::template dot<3, 5, 7>();
      }
      // The next strip, which is seldom in a cache when this is a weight.
      for (Index r = 2 * kSide; p.fetches && column == 0 && r < 4 * kSide; ++r) {
        Isa::prefetch(a, r * p.a.stride + step * kWord);
      }
    }

    finish<0>(p, row, column);
    if (kWide) finish<1>(p, row, column + kSide);
    if (kTall) finish<2>(p, row + kSide, column);
    if (kTall && kWide) finish<3>(p, row + kSide, column + kSide);
  }

  template <int kTile>
  static void start(const Block& p, Index row, Index column) {
    if (!p.start) return Isa::template zero<kTile>();
    Isa::template load<kTile>(p.start + row * p.start_stride + column, p.start_stride * kWord);
  }

  template <int kTile>
  static void finish(const Block& p, Index row, Index column) {
    const Index first = row * p.c_stride + column;
    if (!p.narrows) {
      return Isa::template store<kTile>(static_cast<float*>(p.c) + first, p.c_stride * kWord);
    }
    alignas(64) float sums[kSide * kSide];
    Isa::template store<kTile>(sums, kSide * kWord);
    for (Index r = 0; r < kSide; ++r) {
      Isa::narrow(sums + r * kSide, static_cast<std::uint16_t*>(p.c) + first + r * p.c_stride);
    }
  }
};

}  // namespace accrue::detail::kernel::cpu::gemm
