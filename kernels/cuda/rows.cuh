// Kernels in which a block takes one row at a time.
#pragma once

#include "kernels/cuda/reduce.cuh"

namespace accrue::detail::kernel::cuda {

template <class T, int kBlock>
class Row {
 public:
  using BlockReduce = cub::BlockReduce<T, kBlock>;
  struct Shared {
    typename BlockReduce::TempStorage storage;
    T result;
  };

  ACCRUE_FN Row(Shared& shared, std::int64_t row, std::int64_t size)
      : number(row), length(size), shared_(shared) {}

  /// Calls visit(position in the tensor, position in the row).
  template <class Visit>
  ACCRUE_FN void for_each(const Visit& visit) const {
#pragma unroll 1
    for (std::int64_t i = threadIdx.x; i < length; i += kBlock) visit(number * length + i, i);
  }

  /// Every thread gets the result.
  template <class Term, class Join>
  ACCRUE_FN T fold(T total, const Term& term, const Join& join) const {
    for_each([&](std::int64_t at, std::int64_t i) { total = join(total, term(at, i)); });
    total = BlockReduce(shared_.storage).Reduce(total, join);
    if (threadIdx.x == 0) shared_.result = total;
    __syncthreads();
    total = shared_.result;
    __syncthreads();
    return total;
  }

  template <class Term>
  ACCRUE_FN T sum(const Term& term) const {
    return fold(0, term, [](T a, T b) { return a + b; });
  }

  template <class Term>
  ACCRUE_FN T mean(const Term& term) const {
    return sum(term) / static_cast<T>(length);
  }

  const std::int64_t number;
  const std::int64_t length;

 private:
  Shared& shared_;
};

// Without a number of blocks, ptxas may spill registers to fit one more.
template <class T, int kBlock, class Body>
__global__ void __launch_bounds__(kBlock, 4)
    rows_kernel(const __grid_constant__ Body body, std::int64_t rows, std::int64_t length) {
  __shared__ typename Row<T, kBlock>::Shared shared;
  for (std::int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    body(Row<T, kBlock>(shared, row, length));
  }
}

/// Calls body(row) on the device for each row, in the arithmetic of T.
template <class T, class Body>
void for_rows_in(const Body& body, std::int64_t rows, std::int64_t length, Context& context) {
  const std::int64_t blocks = looping_blocks(rows, context);
  if (length <= 8 * kWarp) {
    start(context, {blocks, kWarp}, rows_kernel<T, kWarp, Body>, body, rows, length);
  } else {
    start(context, {blocks, kThreads}, rows_kernel<T, kThreads, Body>, body, rows, length);
  }
}

}  // namespace accrue::detail::kernel::cuda
