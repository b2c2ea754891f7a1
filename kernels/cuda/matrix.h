// The matrices of a product, as the host describes them to cuBLAS.
#pragma once

#include <algorithm>
#include <optional>

#include "kernels/api.h"

namespace accrue::detail::kernel::cuda {

/// A batch of matrices.
struct Matrix {
  Matrix(void* first, ScalarType type, const std::int64_t (&counts)[3],
         const std::int64_t (&steps)[3])
      : data(first),
        dtype(type),
        sizes{counts[0], counts[1], counts[2]},
        strides{steps[0], steps[1], steps[2]} {}
  explicit Matrix(const Operand& operand) : data(operand.data), dtype(operand.dtype) {
    std::copy_n(operand.sizes, operand.rank, sizes + 3 - operand.rank);
    std::copy_n(operand.strides, operand.rank, strides + 3 - operand.rank);
  }

  /// It refers to this matrix.
  Operand operand() const {
    Operand result{.sizes = sizes, .strides = strides, .count = sizes[0] * sizes[1] * sizes[2]};
    result.data = data;
    result.rank = 3;
    result.dtype = dtype;
    result.kind = Operand::Kind::Strided;
    return result;
  }

  Matrix t() const {
    Matrix result = *this;
    std::swap(result.sizes[1], result.sizes[2]);
    std::swap(result.strides[1], result.strides[2]);
    return result;
  }

  /// The leading dimension, if the matrix is column-major.
  std::optional<std::int64_t> pitch() const {
    if (sizes[1] > 1 && strides[1] != 1) return std::nullopt;
    if (sizes[2] == 1) return sizes[1];
    return strides[2] >= sizes[1] ? std::optional(strides[2]) : std::nullopt;
  }

  bool suits_blas() const { return pitch() || t().pitch(); }

  void* data;
  ScalarType dtype;
  std::int64_t sizes[3] = {1, 1, 1};
  std::int64_t strides[3] = {};
};

}  // namespace accrue::detail::kernel::cuda
