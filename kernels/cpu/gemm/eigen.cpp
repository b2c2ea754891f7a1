// Eigen's matrix product, compiled once for each instruction set as ACCRUE_EIGEN_BUILD.
//
// The linker keeps one copy of each inline function, and a copy from here may use instructions that
// the machine lacks. So Eigen's namespace is renamed for each build, nothing of ours that is inline
// is included, and a test checks that the objects share no code with the rest of the program.
#include "kernels/cpu/gemm/eigen.h"

#ifndef ACCRUE_EIGEN_BUILD
#define ACCRUE_EIGEN_BUILD eigen_baseline
#endif
#define ACCRUE_JOIN_EXPANDED(a, b) a##b
#define ACCRUE_JOIN(a, b) ACCRUE_JOIN_EXPANDED(a, b)
#define Eigen ACCRUE_JOIN(accrue_, ACCRUE_EIGEN_BUILD)

#define EIGEN_DONT_PARALLELIZE
#define EIGEN_MPL2_ONLY
#define EIGEN_NO_DEBUG
#define EIGEN_NO_IO
// For each of two buffers. Larger ones come from the heap, as threads may have small stacks.
#define EIGEN_STACK_ALLOCATION_LIMIT 16384

// GCC 12 warns about its own AVX-512 header.
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <pthread.h>

#include <Eigen/Core>
#include <new>

namespace accrue::detail::kernel::cpu::gemm {
namespace {

template <int Order>
using Storage = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Order>;

template <class Visit>
void with_map(const Dense& matrix, std::int64_t rows, std::int64_t columns, const Visit& visit) {
  using Stride = Eigen::OuterStride<>;
  using ByRow = Eigen::Map<const Storage<Eigen::RowMajor>, Eigen::Unaligned, Stride>;
  using ByColumn = Eigen::Map<const Storage<Eigen::ColMajor>, Eigen::Unaligned, Stride>;
  if (matrix.row_major) {
    visit(ByRow(matrix.data, rows, columns, Stride(matrix.stride)));
  } else {
    visit(ByColumn(matrix.data, rows, columns, Stride(matrix.stride)));
  }
}

}  // namespace

bool ACCRUE_EIGEN_BUILD(const Dense& a, const Dense& b, double* sums, std::int64_t m,
                        std::int64_t n, std::int64_t k) noexcept {
  // Eigen's one static is built with no guard, which fork() could leave locked. This stands in.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { static_cast<void>(Eigen::l1CacheSize()); });
  Eigen::Map<Storage<Eigen::RowMajor>> out(sums, m, n);
  try {
    with_map(a, m, k, [&](const auto& left) {
      with_map(b, k, n, [&](const auto& right) { out.noalias() += left * right; });
    });
  } catch (const std::bad_alloc&) {
    return false;
  }
  return true;
}

}  // namespace accrue::detail::kernel::cpu::gemm
