// Cuts an f64 product into fixed tiles for Eigen, and adapts the layouts that it cannot read.
#include "kernels/cpu/gemm/f64.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/gemm/eigen.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/scratch.h"

namespace accrue::detail::kernel::cpu::gemm {
namespace {

constexpr Index kTile = 192;
constexpr Index kKBlock = 256;

EigenProduct* eigen_for([[maybe_unused]] Index float_lanes) {
#ifdef ACCRUE_HAS_EIGEN_AVX512
  if (float_lanes == 16) return eigen_avx512;
#endif
#ifdef ACCRUE_HAS_EIGEN_AVX2
  if (float_lanes >= 8) return eigen_avx2;
#endif
  return eigen_baseline;
}

double& at(const Matrix& matrix, Index row, Index column) {
  return static_cast<double*>(matrix.data)[row * matrix.row_stride + column * matrix.column_stride];
}

Dense as_dense(const Matrix& matrix, Index rows, Index columns, double* buffer) {
  const double* data = &at(matrix, 0, 0);
  if (matrix.column_stride == 1 && (rows == 1 || matrix.row_stride >= columns)) {
    return {data, std::max(matrix.row_stride, columns), true};
  }
  if (matrix.row_stride == 1 && matrix.column_stride >= rows) {
    return {data, matrix.column_stride, false};
  }
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < columns; ++c) buffer[r * columns + c] = at(matrix, r, c);
  }
  return {buffer, columns, true};
}

// Returns the bytes that were refused, or 0. Eigen sums into scratch memory and not into C, because
// its order of additions can depend on how its destination is aligned.
Index multiply_tile(const Product& p, EigenProduct* eigen) {
  const Index longest = std::min(p.k, kKBlock);
  const Scratch<double> scratch(p.m * p.n + (p.m + p.n) * longest, ScratchUse::Tile);
  if (!scratch) return scratch.failure().value;
  double* const sums = scratch.data();
  double* const a_buffer = sums + p.m * p.n;
  double* const b_buffer = a_buffer + p.m * longest;

  std::fill_n(sums, p.m * p.n, 0.0);
  for (Index first = 0; first < p.k; first += kKBlock) {
    const Index length = std::min(kKBlock, p.k - first);
    if (!eigen(as_dense(p.a.from(0, first), p.m, length, a_buffer),
               as_dense(p.b.from(first, 0), length, p.n, b_buffer), sums, p.m, p.n, length)) {
      return (p.m + p.n) * length * Index{sizeof(double)};
    }
  }
  const double alpha = p.alpha;
  const bool accumulate = p.accumulate;
  for (Index r = 0; r < p.m; ++r) {
    double* const out = &at(p.c, r, 0);
    const Index stride = p.c.column_stride;
    for (Index c = 0; c < p.n; ++c) {
      out[c * stride] = alpha * sums[r * p.n + c] + (accumulate ? out[c * stride] : 0);
    }
    for (Index c = 0; p.has_bias() && c < p.n; ++c) out[c * stride] += at(p.bias, r, c);
  }
  return 0;
}

/// Eigen's order of additions depends on the sizes. Here each element is one chain along k.
void multiply_in_order(const Product& p) {
  for (Index r = 0; r < p.m; ++r) {
    double sums[kTile];
    for (Index c = 0; c < p.n; ++c) {
      sums[c] = (p.accumulate ? at(p.c, r, c) : 0) + (p.has_bias() ? at(p.bias, r, c) : 0);
    }
    for (Index i = 0; i < p.k; ++i) {
      const double left = p.alpha * at(p.a, r, i);
      for (Index c = 0; c < p.n; ++c) sums[c] += left * at(p.b, i, c);
    }
    for (Index c = 0; c < p.n; ++c) at(p.c, r, c) = sums[c];
  }
}

}  // namespace

Status multiply_f64(const Product& product, Index float_lanes, bool invariant) noexcept {
  const Product p = product.c.column_stride > product.c.row_stride ? product.transposed() : product;
  const Index down = ceil_div(p.m, kTile);
  const Index across = ceil_div(p.n, kTile);
  const Index rows = ceil_div(p.m, down);
  const Index columns = ceil_div(p.n, across);
  const Index tile_work = rows * columns * std::min(p.k, kTileWork) / 2;

  std::atomic<Index> refused = 0;
  parallel_for(p.batch * down * across, items_per_tile(tile_work), [&](Index begin, Index end) {
    for (Index tile = begin; tile < end; ++tile) {
      const Index row = tile / across % down * rows;
      const Index column = tile % across * columns;
      const Product block = p.block(tile / across / down, row, std::min(rows, p.m - row), column,
                                    std::min(columns, p.n - column));
      if (invariant) {
        multiply_in_order(block);
      } else if (const Index bytes = multiply_tile(block, eigen_for(float_lanes))) {
        refused = bytes;
      }
    }
  });
  return refused == 0 ? Status{} : Status{Status::OutOfMemory, refused};
}

}  // namespace accrue::detail::kernel::cpu::gemm
