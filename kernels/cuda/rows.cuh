// Kernels in which a warp, or for long rows a block, takes one row at a time.
#pragma once

#include "kernels/cuda/pack.cuh"

namespace accrue::detail::kernel::cuda {

/// One pack of a row.
template <class T>
struct RowPart {
  ACCRUE_FN Pack<T> of(Elements rows) const { return load<T>(rows, in_rows); }
  ACCRUE_FN void write(Elements rows, const Pack<T>& pack) const { store(rows, in_rows, pack); }

  Run in_rows;  ///< In contiguous rows.
  Run columns;  ///< In a single row.
};

/// The order of a fold depends on the row's length alone.
template <class T>
class Row {
 public:
  /// `shared` has room for each warp of a block that takes the row together. Else it is null.
  ACCRUE_FN Row(T* shared, std::int64_t row, std::int64_t size)
      : number(row), length(size), shared_(shared) {}

  /// True in one of the row's threads.
  ACCRUE_FN bool leads() const { return member() == 0; }

  template <class Visit>
  ACCRUE_FN void for_each(const Visit& visit) const {
    const int step = (shared_ ? kThreads : kWarp) * kPack<T>;
#pragma unroll 1
    for (std::int64_t i = member() * kPack<T>; i < length; i += step) {
      const Run columns = run_at<T>(i, length);
      visit(RowPart<T>{{number * length + i, columns.count}, columns});
    }
  }

  /// `terms` gives a pack for each part. Every thread gets the result.
  template <class Terms, class Join>
  ACCRUE_FN T fold(T total, const Terms& terms, const Join& join) const {
    for_each([&](const RowPart<T>& part) {
      const Pack<T> pack = terms(part);
#pragma unroll
      for (int i = 0; i < kPack<T>; ++i) {
        if (i < part.columns.count) total = join(total, pack[i]);
      }
    });
#pragma unroll
    for (int gap = kWarp / 2; gap > 0; gap /= 2) {
      total = join(total, __shfl_xor_sync(kWholeWarp, total, gap));
    }
    if (!shared_) return total;
    if (threadIdx.x % kWarp == 0) shared_[threadIdx.x / kWarp] = total;
    __syncthreads();
    total = shared_[0];
#pragma unroll
    for (int warp = 1; warp < kThreads / kWarp; ++warp) total = join(total, shared_[warp]);
    __syncthreads();
    return total;
  }

  template <class Terms>
  ACCRUE_FN T greatest(T least, const Terms& terms) const {
    return fold(least, terms, [](T a, T b) { return fmax(a, b); });
  }

  template <class Terms>
  ACCRUE_FN T sum(const Terms& terms) const {
    return fold(0, terms, [](T a, T b) { return a + b; });
  }

  template <class Terms>
  ACCRUE_FN T mean(const Terms& terms) const {
    return sum(terms) / static_cast<T>(length);
  }

  const std::int64_t number;
  const std::int64_t length;

 private:
  ACCRUE_FN int member() const { return shared_ ? threadIdx.x : threadIdx.x % kWarp; }

  T* const shared_;
};

// Without a number of blocks, ptxas may spill registers to fit one more.
template <class T, class Body>
__global__ void __launch_bounds__(kThreads, 2)
    rows_kernel(const __grid_constant__ Body body, std::int64_t rows, std::int64_t length,
                bool by_block) {
  __shared__ T shared[kThreads / kWarp];
  const std::int64_t workers = by_block ? gridDim.x : thread_count() / kWarp;
  for (std::int64_t row = by_block ? blockIdx.x : thread_index() / kWarp; row < rows;
       row += workers) {
    body(Row<T>(by_block ? shared : nullptr, row, length));
  }
}

/// Calls body(row) on the device for each row, in the arithmetic of T.
template <class T, class Body>
void for_rows_in(const Body& body, std::int64_t rows, std::int64_t length, Context& context) {
  const bool by_block = length > kThreads * kPack<T>;
  const Grid grid =
      by_block ? Grid{looping_blocks(rows, context), kThreads} : grid_for(rows * kWarp, context);
  start(context, grid, rows_kernel<T, Body>, body, rows, length, by_block);
}

}  // namespace accrue::detail::kernel::cuda
