// The cost model and block sizes behind a Plan.
#include "kernels/cpu/gemm/plan.h"

#include <algorithm>
#include <numeric>

namespace accrue::detail::kernel::cpu::gemm {
namespace {

// Sizes count floats. They are constants, not read from the machine, because some decide rounding.
constexpr Index kBBlock = 64 << 10;  // stays in L2 while every row of A passes over it
constexpr Index kABlock = 24 << 10;
constexpr Index kStage = 32 << 10;
constexpr Index kSmallB = 6 << 10;  // stays in L1 as it lies
constexpr Index kMinRowBlock = 96;  // B may be packed again for each
constexpr Index kMinKBlock = 192;
constexpr Index kMaxKBlock = 1024;  // a tile's rows of A stay in L1

// Cores with 16 lanes have at least 1 MiB of L2, and would wait for C at each shallow block of k.
// Depth narrows a block, though, and an A that needs packing is packed for each.
constexpr Index kTallRows = 96;
constexpr Index kTallBBlock = 144 << 10;
constexpr Index kTallKBlock = 768;

// A language model's first token has a few huge activations, which later cancel. In a batch of few
// rows its rounding error is a large part of a gradient's, so there chains are shorter.
constexpr Index kFewRows = 512;
constexpr Index kShortChain = 96;

// With few rows in A, B is read too few times to repay packing. It is then swept some whole rows at
// a time, which prefetchers follow; they do not follow a panel down its columns.
constexpr Index kSweptRows = 32;
constexpr Index kSweptColumns = 1024;

// With so few steps per tile, a smaller tile wins: the core overlaps its stores with the next one.
constexpr Index kShallow = 64;
constexpr Index kShallowTileRows = 4;
constexpr Index kWholeStrips = std::lcm(kTileRows, kShallowTileRows);

// Costs are rough counts of cycles.
constexpr double kCopyCost = 0.15;
constexpr double kTransposeCost = 0.3;
constexpr double kGatherCost = 1.5;
constexpr double kPassCost = 60;

Index pad(Index value, Index power_of_two) { return (value + power_of_two - 1) & -power_of_two; }

double copy_cost(const Matrix& matrix) {
  if (matrix.column_stride == 1) return kCopyCost;
  return matrix.row_stride == 1 ? kTransposeCost : kGatherCost;
}

bool is_small(const Product& p) { return p.k * std::max(p.b.row_stride, p.n) <= kSmallB; }

// Addresses 4 KiB apart compete for the eight ways of one L1 set. This many rows of B do not.
Index swept_rows(const Matrix& b) {
  if (b.row_stride % 512 != 0) return kSweptRows;
  return b.row_stride % 1024 != 0 ? 16 : 8;
}

bool is_update(const Product& p) {
  return p.accumulate && p.alpha == 1 && !p.has_bias() && p.k > 0 && p.k <= kUpdateSteps &&
         p.b.column_stride == 1 && p.c.has_float_rows();
}

// Fills in all but the block sizes.
Plan choose_paths(const Product& p, TileWidth width, Index chain) {
  Plan plan{.depth = 1, .is_update = chain == 0 && is_update(p)};
  if (plan.is_update) return plan;
  if (chain == 0 && p.k >= 4 * width.lanes) {
    // Pairs fill three vectors, where single columns would leave half of the second one empty.
    if (width.panel == 4 * width.lanes && 2 * p.n <= 3 * width.lanes) plan.depth = 2;
    for (const Index depth : {width.lanes / 4, std::min<Index>(width.lanes, 4), width.lanes}) {
      if (depth > 1 && p.n * depth <= width.panel) plan.depth = depth;
    }
  }
  plan.pack_a = !p.a.has_float_rows();
  plan.pack_b =
      plan.depth > 1 || !p.b.has_float_rows() || (2 * p.m > 3 * swept_rows(p.b) && !is_small(p));
  // A tile adds one thing to its sums: what C held, or the bias.
  plan.staged = plan.depth > 1 || p.k == 0 || !p.c.has_float_rows() ||
                (p.has_bias() && (p.accumulate || !p.bias.has_float_rows()));
  plan.loads_stage = plan.staged && chain != 0 && p.k > 0 && p.accumulate != p.has_bias();
  return plan;
}

void choose_blocks(const Product& p, TileWidth width, Index chain, Plan& plan) {
  const Index columns = pad(p.n * plan.depth, width.panel);
  const Index k = std::max<Index>(p.k, 1);
  plan.chain = k;
  if (!plan.pack_b && !is_small(p)) {
    plan.k_block = even_block(k, swept_rows(p.b));
    plan.sweeps = p.k * p.n > kBBlock && p.m > 2 * kTileRows;
    plan.column_block = pad(even_block(columns, kSweptColumns), width.panel);
  } else if (k <= kMinKBlock && columns * kMinKBlock <= kBBlock) {
    plan.k_block = pad(k, plan.depth);
    plan.column_block = columns;
  } else {
    const bool is_tall = width.lanes == 16 && plan.depth == 1 && p.m >= kTallRows;
    const Index b_block = is_tall ? kTallBBlock : kBBlock;
    const Index least = is_tall && !plan.pack_a ? kTallKBlock : kMinKBlock;
    const Index steps = std::clamp(b_block / columns, least, kMaxKBlock);
    plan.k_block = std::min(pad(even_block(k, steps * plan.depth), 16), pad(k, plan.depth));
    if (is_tall) plan.chain = even_block(plan.k_block, kMinKBlock);
    const Index widest = b_block * plan.depth / plan.k_block;
    plan.column_block = pad(even_block(columns, widest), width.panel);
  }
  if (chain != 0) {
    plan.chain = chain;
    if (plan.k_block < k)
      plan.k_block = std::max<Index>((plan.k_block + chain / 2) / chain, 1) * chain;
  } else if (std::min(p.m, p.n) < kFewRows && p.a.dtype == kFloat32) {
    plan.chain = std::min(plan.chain, kShortChain);
  }
  plan.tile_rows = plan.k_block <= kShallow && !plan.sweeps ? kShallowTileRows : kTileRows;
  plan.row_block = plan.a_block_rows = p.m;
  if (plan.staged && p.m * plan.column_block > kStage) {
    plan.row_block = even_block(p.m, std::max(kStage / plan.column_block, kMinRowBlock));
  }
  if (p.m * plan.k_block > kABlock) {
    plan.a_block_rows = round_up(ceil_div(kABlock, plan.k_block), kWholeStrips);
  }
}

}  // namespace

double cost(const Product& p, const Plan& plan, TileWidth width, Index rows, Index columns) {
  const auto m = static_cast<double>(rows);
  const auto k = static_cast<double>(p.k);
  const auto vectors = static_cast<double>(divide(columns * plan.depth, width.lanes));
  const double n = vectors * static_cast<double>(width.lanes);
  const auto steps = static_cast<double>(divide(p.k, plan.depth));
  // Two multiply-adds start per cycle, but a narrow tile waits for its loads and its last step.
  const double step = std::max(m * std::max(vectors, 1.4) / 2, 2 * vectors);
  double total = steps * step + m * n * kCopyCost;
  if (plan.pack_a) total += kPassCost + m * k * copy_cost(p.a);
  if (plan.pack_b) total += kPassCost + steps * n * copy_cost(p.b);
  if (plan.staged) total += 2 * kPassCost + m * n * (kCopyCost + copy_cost(p.c));
  return total;
}

Plan make_plan(Product& product, TileWidth width, Index chain) {
  Plan plan = choose_paths(product, width, chain);
  if (plan.staged || !product.is_tiny()) {
    const Product other = product.transposed();
    const Plan other_plan = choose_paths(other, width, chain);
    if (cost(other, other_plan, width, other.m, other.n) <
        cost(product, plan, width, product.m, product.n)) {
      product = other;
      plan = other_plan;
    }
  }
  if (!plan.is_update) choose_blocks(product, width, chain, plan);
  return plan;
}

}  // namespace accrue::detail::kernel::cpu::gemm
