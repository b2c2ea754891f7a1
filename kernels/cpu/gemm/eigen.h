// The one function that each build of eigen.cpp offers. Nothing here may be inline: see that file.
#pragma once

#include <cstdint>

namespace accrue::detail::kernel::cpu::gemm {

/// A matrix whose rows, or else whose columns, are contiguous and `stride` apart.
struct Dense {
  const double* data;
  std::int64_t stride;
  bool row_major;
};

/// Adds a[m, k] @ b[k, n] to the contiguous row-major `sums`. False if memory is short.
using EigenProduct = bool(const Dense& a, const Dense& b, double* sums, std::int64_t m,
                          std::int64_t n, std::int64_t k) noexcept;

EigenProduct eigen_baseline, eigen_avx2, eigen_avx512;

}  // namespace accrue::detail::kernel::cpu::gemm
