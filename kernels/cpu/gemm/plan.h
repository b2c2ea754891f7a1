// Decides how a product in f32 arithmetic is oriented, packed, blocked and shared among threads.
//
// The micro-kernel broadcasts elements of A against vectors of B. So A needs no packing however
// large it is, and a product with few rows is computed transposed, with its large operand as A.
#pragma once

#include <bit>

#include "kernels/cpu/gemm/product.h"

namespace accrue::detail::kernel::cpu::gemm {

/// Rounds up. Lanes, panels and depths are powers of two, and tiny products cannot afford to
/// divide.
constexpr Index divide(Index value, Index power_of_two) {
  return (value + power_of_two - 1) >> std::countr_zero(static_cast<std::uint64_t>(power_of_two));
}

/// The most rows that a register tile has, on every target.
inline constexpr int kTileRows = 6;

/// The width of one target's register tile. A panel is that many columns of B.
struct TileWidth {
  Index lanes;
  Index panel;
};

/// The longest inner dimension of an update.
inline constexpr Index kUpdateSteps = 8;

/// The longest chain for GemmParams::uneven.
inline constexpr Index kUnevenSteps = 48;

/// The chain for GemmParams::invariant.
inline constexpr Index kInvariantSteps = 96;

/// Everything that decides rounding. It follows from sizes, strides and types alone.
struct Plan {
  /// Neighbours along k that share a vector. Above 1, it fills the tile when B has few columns.
  Index depth;
  Index tile_rows;
  Index k_block;
  Index chain;  ///< Steps that are summed from zero, and then added to C. Error grows with them.
  Index column_block;
  Index row_block;     ///< Rows that stay in the stage until all of k is summed.
  Index a_block_rows;  ///< Rows of A that are packed at a time.
  bool pack_a;
  bool pack_b;
  bool sweeps;     ///< B is too large for the caches, and is read once, where it lies.
  bool is_update;  ///< It only adds a short a @ b to C, all where they lie, and needs no blocks.
  bool staged;     ///< Sums gather in an f32 buffer, because tiles cannot be written straight to C.
  bool loads_stage;  ///< They start there from C or the bias, as they would in C.
};

/// Also transposes `product`, if that is quicker. With a `chain`, each element starts from C or the
/// bias, and takes in the sums of that many steps at a time. Nothing else then changes a bit.
Plan make_plan(Product& product, TileWidth width, Index chain = 0);

/// A rough count of cycles for `rows` by `columns` of the output.
double cost(const Product& product, const Plan& plan, TileWidth width, Index rows, Index columns);

}  // namespace accrue::detail::kernel::cpu::gemm
