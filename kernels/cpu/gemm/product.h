// A Gemm call as strided matrices, which can be transposed and cut without touching memory.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/api.h"
#include "kernels/cpu/gemm/block_kernel.h"
#include "kernels/families/gemm.h"

namespace accrue::detail::kernel::cpu::gemm {

constexpr Index round_up(Index value, Index unit) { return ceil_div(value, unit) * unit; }

/// The size of the fewest equal blocks that cover `total` and are no larger than about `limit`.
constexpr Index even_block(Index total, Index limit) {
  return total <= limit ? total : ceil_div(total, ceil_div(total, limit));
}

struct Matrix {
  void* data = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;
  Index batch_stride = 0;
  ScalarType dtype = kFloat32;

  /// The matrix that starts at this element.
  Matrix from(Index row, Index column, Index item = 0) const {
    const Index offset = row * row_stride + column * column_stride + item * batch_stride;
    return {static_cast<std::byte*>(data) + offset * static_cast<Index>(elementSize(dtype)),
            row_stride, column_stride, batch_stride, dtype};
  }
  Matrix transposed() const { return {data, column_stride, row_stride, batch_stride, dtype}; }

  /// Whether vector code can use its rows where they lie.
  bool has_float_rows() const { return dtype == kFloat32 && column_stride == 1; }
  float* floats() const { return static_cast<float*>(data); }
};

/// c[m, n] = alpha * a[m, k] @ b[k, n] + (accumulate ? c : 0) + bias[m, n], `batch` times.
struct Product {
  Matrix a, b, c;
  Matrix bias;  ///< Without data if there is none.
  Index m, n, k, batch;
  double alpha;
  bool accumulate;

  /// The call's output is not empty.
  static Product of(const Call& call) {
    const Operand& out = call.writes[0];
    const Operand& left = call.reads[0];
    const int rank = out.rank;
    const auto params = call.params.as<GemmParams>();
    Matrix bias;
    if (call.reads.size() > 2 && call.reads[2].present()) {
      bias = {call.reads[2].data, 0, stride(call.reads[2], 0, 1), 0, call.reads[2].dtype};
    }
    return {matrix(left),         matrix(call.reads[1]),
            matrix(out),          bias,
            out.sizes[rank - 2],  out.sizes[rank - 1],
            left.sizes[rank - 1], rank == 3 ? out.sizes[0] : 1,
            params.alpha,         params.accumulate};
  }

  bool has_bias() const { return bias.data != nullptr; }
  /// Whether weighing ways to compute it would take longer than any of them.
  bool is_tiny() const { return std::max({m, n, k}) <= 16; }

  /// The same results, written as c' = b' @ a'.
  Product transposed() const {
    return {b.transposed(), a.transposed(), c.transposed(), bias.transposed(), n, m, k,
            batch,          alpha,          accumulate};
  }

  /// The part that gives `rows` by `columns` elements of one output matrix.
  Product block(Index item, Index row, Index rows, Index column, Index columns) const {
    return {a.from(row, 0, item),
            b.from(0, column, item),
            c.from(row, column, item),
            bias.from(row, column),
            rows,
            columns,
            k,
            1,
            alpha,
            accumulate};
  }

 private:
  static Index stride(const Operand& operand, int dim, Index if_single) {
    return operand.sizes[dim] == 1 ? if_single : operand.strides[dim];
  }

  // A single row or column counts as contiguous, and an empty matrix never moves from null.
  static Matrix matrix(const Operand& operand) {
    if (operand.count == 0) return {.dtype = operand.dtype};
    const int rank = operand.rank;
    return {operand.data, stride(operand, rank - 2, 1), stride(operand, rank - 1, 1),
            rank == 3 ? stride(operand, 0, 0) : 0, operand.dtype};
  }
};

}  // namespace accrue::detail::kernel::cpu::gemm
