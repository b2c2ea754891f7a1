// Sums down the columns of a matrix, as the gradients of biases and of norms' weights need. Their
// order depends on the number of rows alone.
//
// A Body has kSums, the number of sums for each column, and these:
//   void add(row, Run columns, Pack<T> (&sums)[kSums]);
//   void finish(Run columns, const Pack<T> (&sums)[kSums]);
#pragma once

#include "kernels/cuda/pack.cuh"

namespace accrue::detail::kernel::cuda {

/// A block sums `share` rows of one pack for each thread of a warp.
struct ColumnPass {
  std::int64_t rows, columns;
  std::int64_t share;
  std::int64_t strips;  ///< Blocks side by side.
  Elements earlier;     ///< If not null, the rows are an earlier pass's results.
  Elements results;     ///< If null, the columns are finished.
};

template <class T, class Body>
__global__ void __launch_bounds__(kThreads, 2)
    columns_kernel(const __grid_constant__ Body body, const ColumnPass pass) {
  __shared__ Pack<T> shared[Body::kSums][kThreads];
  const std::int64_t part = blockIdx.x / pass.strips;
  const std::int64_t pack = blockIdx.x % pass.strips * kWarp + threadIdx.x % kWarp;
  const Run columns = run_at<T>(pack * kPack<T>, pass.columns);
  const auto in_results = [&](std::int64_t row, int k) {
    return Run{((row * Body::kSums + k) * pass.strips * kWarp + pack) * kPack<T>, kPack<T>};
  };
  const auto plus = [](T a, T b) { return a + b; };

  Pack<T> sums[Body::kSums] = {};
  const std::int64_t end = columns.count > 0 ? min((part + 1) * pass.share, pass.rows) : 0;
#pragma unroll 1
  for (std::int64_t row = part * pass.share + threadIdx.x / kWarp; row < end;
       row += blockDim.x / kWarp) {
    if (!pass.earlier) {
      body.add(row, columns, sums);
      continue;
    }
#pragma unroll
    for (int k = 0; k < Body::kSums; ++k) {
      sums[k] = each(plus, sums[k], load<T>(pass.earlier, in_results(row, k)));
    }
  }

#pragma unroll
  for (int k = 0; k < Body::kSums; ++k) shared[k][threadIdx.x] = sums[k];
  __syncthreads();
  if (threadIdx.x >= kWarp || columns.count <= 0) return;
#pragma unroll
  for (int k = 0; k < Body::kSums; ++k) {
#pragma unroll 1
    for (unsigned other = threadIdx.x + kWarp; other < blockDim.x; other += kWarp) {
      sums[k] = each(plus, sums[k], shared[k][other]);
    }
    if (pass.results) store(pass.results, in_results(part, k), sums[k]);
  }
  if (!pass.results) body.finish(columns, sums);
}

template <class T, class Body>
void sum_columns(const Body& body, std::int64_t rows, std::int64_t columns, Context& context) {
  constexpr std::int64_t kShare = 128;
  const Elements none(nullptr, kTypeOf<T>);
  ColumnPass pass{rows, columns, 0, ceil_div(columns, kWarp * kPack<T>), none, none};
  do {
    pass.earlier = pass.results;
    pass.share = pass.rows <= 4 * kShare ? 4 * kShare : kShare;
    const std::int64_t parts = std::max<std::int64_t>(ceil_div(pass.rows, pass.share), 1);
    const std::int64_t results = parts * Body::kSums * pass.strips * kWarp * kPack<T>;
    pass.results.data = parts > 1 && results > 0 ? context.scratch_of<T>(results) : nullptr;
    const auto warps = std::clamp<std::int64_t>(pass.rows / 4, 1, kThreads / kWarp);
    start(context, {parts * pass.strips, static_cast<int>(warps) * kWarp}, columns_kernel<T, Body>,
          body, pass);
    pass.rows = parts;
  } while (pass.results);
}

}  // namespace accrue::detail::kernel::cuda
