// Kernels that follow an index. Repeats are summed by one thread, in order, and never by atomics.
#include <bit>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/index.cuh"
#include "kernels/cuda/sort.h"
#include "kernels/families/indexing.h"

namespace accrue::detail::kernel::cuda {
namespace {

struct Place3 {
  std::int64_t outer, middle, inner;
};

/// An operand of three dimensions. One of fewer has sizes of 1 at the end.
struct Cube : Elements {
  Cube(const Operand& operand) : Elements(operand), count(operand.count) {
    std::copy_n(operand.sizes, operand.rank, sizes);
    std::copy_n(operand.strides, operand.rank, strides);
  }

  ACCRUE_FN Place3 place(std::int64_t position) const {
    const std::int64_t line = position / sizes[2];
    return {line / sizes[1], line % sizes[1], position % sizes[2]};
  }

  ACCRUE_FN std::int64_t offset(Place3 at, std::int64_t middle) const {
    return at.outer * strides[0] + middle * strides[1] + at.inner * strides[2];
  }

  std::int64_t count;
  std::int64_t sizes[3] = {1, 1, 1};
  std::int64_t strides[3] = {};
};

/// Gather, Pick and Place. T holds the elements exactly.
template <class T>
__global__ void move_kernel(Op op, const Cube out, const Cube in, const Index index) {
  for_each_index(out.count, [&](std::int64_t position) {
    const Place3 at = out.place(position);
    const std::int64_t entry = index[op == Op::Gather ? at.middle : at.outer];
    const bool moves = op == Op::Place ? entry == at.middle : entry < index.limit;
    const T value = moves ? in.load<T>(in.offset(at, op == Op::Place ? 0 : entry)) : 0;
    out.store(out.offset(at, at.middle), value);
  });
}

/// A double holds the elements of every floating type exactly.
__global__ void assign_kernel(const Cube out, const Cube in, const Index index) {
  for_each_index(in.count, [&](std::int64_t position) {
    const Place3 at = in.place(position);
    const std::int64_t entry = index[at.middle];
    if (entry == index.limit) return;
    out.store(out.offset(at, entry), in.load<double>(in.offset(at, at.middle)));
  });
}

/// With no elements to move, the index must still be in range.
__global__ void check_kernel(const Index index) {
  for_each_index(index.count, [&](std::int64_t i) { index[i]; });
}

__global__ void pair_kernel(const Index index, Pairs pairs) {
  for_each_index(index.count, [&](std::int64_t i) {
    pairs.keys[i] = index[i];
    pairs.values[i] = i;
  });
}

/// The thread of an entry's first use adds them all. Without `sorted`, it looks through the whole
/// index.
template <class T>
__global__ void scatter_kernel(const Cube out, const Cube in, const Index index, Pairs sorted) {
  const auto key = [&](std::int64_t i) { return sorted.keys ? sorted.keys[i] : index[i]; };
  for_each_index(in.count, [&](std::int64_t position) {
    const Place3 at = in.place(position);
    const std::int64_t entry = key(at.middle);
    if (entry == index.limit) return;
    for (std::int64_t i = at.middle - 1; i >= 0; --i) {
      if (key(i) == entry) return;
      if (sorted.keys) break;
    }
    T sum = out.load<T>(out.offset(at, entry));
#pragma unroll 1
    for (std::int64_t i = at.middle; i < index.count; ++i) {
      if (key(i) == entry) {
        sum += in.load<T>(in.offset(at, sorted.keys ? sorted.values[i] : i));
      } else if (sorted.keys) {
        break;
      }
    }
    out.store(out.offset(at, entry), sum);
  });
}

__global__ void rank_kernel(const std::int64_t* values, std::int64_t count,
                            const std::int64_t* distinct, const std::int64_t* found,
                            std::int64_t* ranks) {
  for_each_index(count,
                 [&](std::int64_t i) { ranks[i] = last_at_most(distinct, *found, values[i]); });
}

void scatter(const Call& call, Context& context) {
  const Cube out = call.writes[0];
  const Cube in = call.reads[0];
  const Index index(call, out.sizes[1], context);
  if (in.count == 0) return start(context, grid_for(index.count, context), check_kernel, index);
  start(context, grid_for(in.count, context), assign_kernel, out, in, index);
}

void scatter_add(const Call& call, Context& context) {
  const Cube out = call.writes[0];
  const Cube in = call.reads[0];
  const Index index(call, out.sizes[1], context);
  if (in.count == 0) return start(context, grid_for(index.count, context), check_kernel, index);
  // Up to here, looking through the index takes less time than the sort's launches.
  constexpr std::int64_t kShort = 64;
  Pairs sorted{};
  if (index.count > kShort) {
    const Pairs pairs = scratch_pairs(index.count, context);
    start(context, grid_for(index.count, context), pair_kernel, index, pairs);
    const auto bits = std::bit_width(static_cast<std::uint64_t>(index.limit | 1));
    sorted = sort_pairs(pairs, index.count, static_cast<int>(bits), context);
  }
  with_wide_type(out.dtype, [&]<class T>(T) {
    start(context, grid_for(in.count, context), scatter_kernel<T>, out, in, index, sorted);
  });
}

void unique(const Call& call, Context& context) {
  const auto* values = static_cast<const std::int64_t*>(call.reads[0].data);
  const std::int64_t count = call.reads[0].count;
  const auto written = [&](int k) { return static_cast<std::int64_t*>(call.writes[k].data); };
  if (count == 0) {
    return context.check(cudaMemsetAsync(written(2), 0, sizeof(std::int64_t), context.stream),
                         "cudaMemsetAsync");
  }
  // The values go along only so that one sort serves both uses.
  const Pairs pairs = scratch_pairs(count, context);
  for (std::int64_t* target : {pairs.keys, pairs.values}) {
    context.check(cudaMemcpyAsync(target, values, count * sizeof(std::int64_t),
                                  cudaMemcpyDeviceToDevice, context.stream),
                  "cudaMemcpyAsync");
  }
  copy_distinct(sort_pairs(pairs, count, 64, context).keys, count, written(0), written(2), context);
  start(context, grid_for(count, context), rank_kernel, values, count, written(0), written(2),
        written(1));
}

template <Op op>
void move_by_index(const Call& call, Context& context) {
  const Cube out = call.writes[0];
  const Cube in = call.reads[0];
  const Index index(call, (op == Op::Place ? out : in).sizes[1], context);
  if (out.count == 0) return start(context, grid_for(index.count, context), check_kernel, index);
  const auto move = [&]<class T>(T) {
    start(context, grid_for(out.count, context), move_kernel<T>, op, out, in, index);
  };
  with_exact_type(out.dtype, move);
}

}  // namespace

void add_indexing(Launchers& table) {
  table[Op::Gather] = move_by_index<Op::Gather>;
  table[Op::Pick] = move_by_index<Op::Pick>;
  table[Op::Place] = move_by_index<Op::Place>;
  table[Op::Scatter] = scatter;
  table[Op::ScatterAdd] = scatter_add;
  table[Op::Unique] = unique;
}

}  // namespace accrue::detail::kernel::cuda
