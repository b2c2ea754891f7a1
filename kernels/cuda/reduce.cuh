// Reducing many rows at once, in an order that depends on their sizes alone.
//
// A Reducer has a type Partial, and these:
//   Partial identity();
//   auto row(output);                     whatever `term` and `finish` need to know of a row
//   Partial term(row, i);
//   Partial operator()(Partial, Partial);
//   void finish(row, Partial);
#pragma once

#include <cub/block/block_reduce.cuh>

#include "kernels/cuda/launch.cuh"

namespace accrue::detail::kernel::cuda {

inline constexpr int kReduceThreads = 128;

/// Each row is cut into `parts` of `share` terms, and a block or a thread takes each part.
template <class Partial>
struct ReducePass {
  std::int64_t outputs;
  std::int64_t length;
  std::int64_t parts;
  std::int64_t share;
  bool by_block;
  const Partial* earlier;  ///< If not null, the terms are an earlier pass's results.
  Partial* results;        ///< If null, the rows are finished.
};

// Without a number of blocks, ptxas may spill registers to fit one more.
template <class Reducer, class Partial = typename Reducer::Partial>
__global__ void __launch_bounds__(kReduceThreads, 4)
    reduce_kernel(const __grid_constant__ Reducer reducer, const ReducePass<Partial> pass) {
  using BlockReduce = cub::BlockReduce<Partial, kReduceThreads>;
  __shared__ typename BlockReduce::TempStorage storage;
  const int lane = pass.by_block ? threadIdx.x : 0;
  const int lanes = pass.by_block ? kReduceThreads : 1;
  const std::int64_t workers = pass.by_block ? gridDim.x : thread_count();

  for (std::int64_t task = pass.by_block ? blockIdx.x : thread_index();
       task < pass.outputs * pass.parts; task += workers) {
    const std::int64_t output = task % pass.outputs;
    const std::int64_t first = task / pass.outputs * pass.share;
    const std::int64_t end = min(first + pass.share, pass.length);
    const auto row = reducer.row(output);
    Partial total = reducer.identity();
#pragma unroll 1
    for (std::int64_t i = first + lane; i < end; i += lanes) {
      total = reducer(
          total, pass.earlier ? pass.earlier[i * pass.outputs + output] : reducer.term(row, i));
    }
    if (pass.by_block) {
      total =
          BlockReduce(storage).Reduce(total, [&](Partial a, Partial b) { return reducer(a, b); });
      __syncthreads();
    }
    if (lane != 0) continue;
    if (pass.results) {
      pass.results[task] = total;
    } else {
      reducer.finish(row, total);
    }
  }
}

/// `along_memory` says that a row's terms are neighbours, which a block then reads together.
/// Otherwise neighbouring threads take neighbouring rows.
template <class Reducer>
void reduce(const Reducer& reducer, std::int64_t outputs, std::int64_t length, bool along_memory,
            Context& context) {
  using Partial = typename Reducer::Partial;
  // Short runs in each thread keep the error small, and give a few long rows enough threads.
  constexpr std::int64_t kRun = 64;
  ReducePass<Partial> pass{.outputs = outputs, .length = length};
  while (outputs > 0) {
    pass.by_block = pass.length > kRun && (along_memory || outputs < kWarp);
    pass.share = pass.by_block ? kRun * kReduceThreads : kRun;
    pass.parts = std::max<std::int64_t>(ceil_div(pass.length, pass.share), 1);
    const std::int64_t tasks = outputs * pass.parts;
    pass.results = pass.parts > 1 ? context.scratch_of<Partial>(tasks) : nullptr;
    const Grid grid = pass.by_block
                          ? Grid{looping_blocks(tasks, context), kReduceThreads}
                          : Grid{looping_blocks(ceil_div(tasks, kReduceThreads), context),
                                 std::min(grid_for(tasks, context).threads, kReduceThreads)};
    start(context, grid, reduce_kernel<Reducer>, reducer, pass);
    if (!pass.results) return;
    pass.earlier = pass.results;
    pass.length = pass.parts;
  }
}

}  // namespace accrue::detail::kernel::cuda
