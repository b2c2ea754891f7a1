// GatherElements, ScatterElements and Locate. Repeats of an index are found by sorting, and then
// belong to one thread: there are no atomics.
#include <bit>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/index.cuh"
#include "kernels/cuda/short_sort.cuh"
#include "kernels/cuda/sort.h"
#include "kernels/families/gather_scatter.h"
#include "kernels/functors/indexing.h"

namespace accrue::detail::kernel::cuda {
namespace {

constexpr int kList = ElementWalks::kList;
constexpr int kTable = ElementWalks::kTable;
constexpr int kIndex = ElementWalks::kIndex;

/// A contiguous operand of any rank as an Index.
Index flat_index(Operand entries, std::int64_t limit, const Context& context) {
  static constexpr std::int64_t kUnit = 1;
  entries.strides = &kUnit;
  return {entries, limit, {}, context};
}

/// Positions of the list, and where the index sends them.
struct Route {
  /// Its offset in the table is -1 for a bad entry.
  ACCRUE_FN Offsets<3> offsets(std::int64_t position) const {
    Offsets<3> at = positions.offsets(position);
    const std::int64_t entry = index[at.of[kIndex]];
    at.of[kTable] = entry == index.limit ? -1 : at.of[kTable] + places.offsets(entry).of[0];
    return at;
  }

  Layout<3> positions;
  Layout<1> places;
  Index index;
};

/// With no elements to move, the index must still be in range.
__global__ void check_entries_kernel(const Index index) {
  for_each_index(index.count, [&](std::int64_t i) { index[i]; });
}

/// A gather, or a scatter whose repeats bring equal values. T holds the elements exactly.
template <class T>
__global__ void copy_kernel(bool gathers, Elements list, Elements table,
                            const __grid_constant__ Route route) {
  for_each_index(route.positions.count, [&](std::int64_t position) {
    const Offsets<3> at = route.offsets(position);
    if (gathers) {
      list.store(at.of[kList], at.of[kTable] < 0 ? T() : table.load<T>(at.of[kTable]));
    } else if (at.of[kTable] >= 0) {
      table.store(at.of[kTable], list.load<T>(at.of[kList]));
    }
  });
}

/// A key is 1 + a slice's offset in the table, or 0 for a bad entry. Its value is that in the list.
__global__ void moves_kernel(Pairs moves, const __grid_constant__ Route route) {
  for_each_index(route.positions.count, [&](std::int64_t i) {
    const Offsets<3> at = route.offsets(i);
    moves.keys[i] = at.of[kTable] + 1;
    moves.values[i] = at.of[kList];
  });
}

__global__ void count_moves_kernel(Pairs sorted, Pairs moves, std::int64_t count) {
  for_each_index(count, [&](std::int64_t i) {
    const std::int64_t rank = stable_rank(moves.keys, count, 1, i);
    sorted.keys[rank] = moves.keys[i];
    sorted.values[rank] = moves.values[i];
  });
}

/// The threads of the last move to a place write there.
template <class T>
__global__ void sorted_scatter_kernel(bool adds, Elements list, Elements table, Pairs moves,
                                      std::int64_t count, const __grid_constant__ Layout<2> slice) {
  for_each_index(count * slice.count, [&](std::int64_t position) {
    const std::int64_t last = position / slice.count;
    const std::int64_t key = moves.keys[last];
    if (key == 0 || (last + 1 < count && moves.keys[last + 1] == key)) return;
    const Offsets<2> at = slice.offsets(position % slice.count);
    const std::int64_t to = key - 1 + at.of[kTable];
    if (!adds) return table.store(to, list.load<T>(moves.values[last] + at.of[kList]));
    std::int64_t first = last;
    while (first > 0 && moves.keys[first - 1] == key) --first;
    T sum = table.load<T>(to);
#pragma unroll 1
    for (; first <= last; ++first) sum += list.load<T>(moves.values[first] + at.of[kList]);
    table.store(to, sum);
  });
}

__global__ void locate_kernel(std::int64_t* out, const std::int64_t* in, bool continues,
                              const Index index) {
  for_each_index(index.count, [&](std::int64_t i) {
    if (locate(0, in[i], index.limit) < 0) index.report(i, -index.limit);
    out[i] = locate(continues ? out[i] : 0, in[i], index.limit);
  });
}

Pairs sort_moves(Pairs moves, std::int64_t count, const Operand& table, Context& context) {
  if (count <= kShortSort) {
    const Pairs sorted = scratch_pairs(count, context);
    start(context, grid_for(count, context), count_moves_kernel, sorted, moves, count);
    return sorted;
  }
  std::uint64_t most = 1;
  for (int d = 0; d < table.rank && table.count > 0; ++d) {
    most += (table.sizes[d] - 1) * table.strides[d];
  }
  return sort_pairs(moves, count, static_cast<int>(std::bit_width(most)), context);
}

template <bool kGathers>
void move_elements(const Call& call, Context& context) {
  const Operand& list = kGathers ? call.writes[0] : call.reads[0];
  const Operand& table = kGathers ? call.reads[0] : call.writes[0];
  const auto params = call.params.as<ElementParams>();
  const Index index = flat_index(call.reads[1], params.limit, context);
  if (list.count == 0) {
    return start(context, grid_for(index.count, context), check_entries_kernel, index);
  }
  const ElementWalks walks(list, table, call.reads[1], params.dim);
  const Layout<1> places(walks.places);
  const Grid grid = grid_for(list.count, context);
  const bool repeats_are_equal = list.sizes[params.dim] == 1 || list.strides[params.dim] == 0;
  if (kGathers || (repeats_are_equal && !params.accumulate)) {
    return with_exact_type(list.dtype, [&]<class T>(T) {
      start(context, grid, copy_kernel<T>, kGathers, list, table,
            Route{Layout<3>(walks.all), places, index});
    });
  }

  const std::int64_t count = walks.entries.count();
  const Pairs moves = scratch_pairs(count, context);
  start(context, grid_for(count, context), moves_kernel, moves,
        Route{Layout<3>(walks.entries), places, index});
  const Pairs sorted = sort_moves(moves, count, table, context);
  with_exact_type(list.dtype, [&]<class T>(T) {
    start(context, grid, sorted_scatter_kernel<T>, params.accumulate, list, table, sorted, count,
          Layout<2>(walks.slice));
  });
}

void locate_entries(const Call& call, Context& context) {
  const auto params = call.params.as<ElementParams>();
  const Operand& in = call.reads[0];
  start(context, grid_for(in.count, context), locate_kernel,
        static_cast<std::int64_t*>(call.writes[0].data), static_cast<const std::int64_t*>(in.data),
        params.accumulate, flat_index(in, params.limit, context));
}

}  // namespace

void add_gather_scatter(Launchers& table) {
  table[Op::GatherElements] = move_elements<true>;
  table[Op::ScatterElements] = move_elements<false>;
  table[Op::Locate] = locate_entries;
}

}  // namespace accrue::detail::kernel::cuda
