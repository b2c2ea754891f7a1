// Scan and ArgSort.
//
// CUB's scan groups floating additions differently from run to run. This one cuts each line into
// chunks of a fixed length, scans their totals, and then starts each chunk from the total before
// it.
#include <bit>

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/short_sort.cuh"
#include "kernels/cuda/sort.h"
#include "kernels/families/lines.h"
#include "kernels/functors/indexing.h"

namespace accrue::detail::kernel::cuda {
namespace {

constexpr std::int64_t kChunk = 64;

struct Lines {
  ACCRUE_SCALAR_FN std::int64_t count() const { return outer * length * inner; }
  ACCRUE_FN std::int64_t offset(std::int64_t line, std::int64_t i) const {
    return (line / inner * length + i) * inner + line % inner;
  }
  /// The line and the position in it of an offset.
  ACCRUE_FN std::int64_t line_of(std::int64_t at) const {
    return at / inner / length * inner + at % inner;
  }
  ACCRUE_FN std::int64_t position_of(std::int64_t at) const { return at / inner % length; }

  std::int64_t outer, length, inner;
};

Lines lines_of(const Operand& operand) {
  return {operand.sizes[0], operand.sizes[1], operand.sizes[2]};
}

/// The operands of a scan, either of which may be null.
struct Recurrence {
  Elements factors{nullptr, kFloat64};
  Elements terms{nullptr, kFloat64};
};

/// A thread takes one chunk. With `out`, it scans on from the chunk's `carried` value. Otherwise it
/// writes the chunk as one step of `totals`.
template <class T>
__global__ void scan_kernel(Elements out, Recurrence in, Lines lines, bool reverse, Lines chunks,
                            Recurrence totals, Elements carried) {
  for_each_index(chunks.count(), [&](std::int64_t chunk) {
    const std::int64_t first = chunks.position_of(chunk) * kChunk;
    const std::int64_t end = min(first + kChunk, lines.length);
    std::int64_t at =
        lines.offset(chunks.line_of(chunk), reverse ? lines.length - 1 - first : first);
    bool has_value = out && first > 0;
    T value = has_value ? carried.load<T>(chunk - chunks.inner) : 0;
    T product = 1;
#pragma unroll 1
    for (std::int64_t i = first; i < end; ++i, at += reverse ? -lines.inner : lines.inner) {
      const T factor = in.factors ? in.factors.load<T>(at) : 1;
      product *= factor;
      if (in.terms) {
        value = has_value ? factor * value + in.terms.load<T>(at) : in.terms.load<T>(at);
      } else {
        value = has_value ? factor * value : factor;
      }
      has_value = true;
      if (out) out.store(at, value);
    }
    if (totals.factors) totals.factors.store(chunk, product);
    if (totals.terms) totals.terms.store(chunk, value);
  });
}

template <class T>
void scan_lines(Elements out, Recurrence in, Lines lines, bool reverse, Context& context) {
  const Lines chunks{lines.outer, ceil_div(lines.length, kChunk), lines.inner};
  const Grid grid = grid_for(chunks.count(), context);
  const Elements none = Operand();
  Elements carried = none;
  if (chunks.length > 1) {
    const auto room = [&] {
      return Elements(context.scratch_of<T>(chunks.count()), scalar_type_of<T>());
    };
    const Recurrence totals{in.factors ? room() : none, in.terms ? room() : none};
    start(context, grid, scan_kernel<T>, none, in, lines, reverse, chunks, totals, none);
    carried = room();
    scan_lines<T>(carried, totals, chunks, false, context);
  }
  start(context, grid, scan_kernel<T>, out, in, lines, reverse, chunks, {}, carried);
}

void scan(const Call& call, Context& context) {
  const Operand& out = call.writes[0];
  if (out.count == 0) return;
  const auto run = out.dtype == kInt64 ? scan_lines<std::int64_t> : scan_lines<double>;
  run(out, {call.reads[0], call.reads[1]}, lines_of(out), call.params.as<ScanParams>().reverse,
      context);
}

/// Pairs each element's key with its offset. sort_pairs takes keys as signed.
__global__ void keys_kernel(Pairs pairs, Elements in, std::int64_t count, bool descending) {
  for_each_index(count, [&](std::int64_t i) {
    constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
    const std::uint64_t key =
        in.dtype == kFloat64 ? sort_key(in.load<double>(i), descending) ^ kSign
        : in.dtype == kInt64 ? sort_key(in.load<std::int64_t>(i), descending) ^ kSign
        : in.dtype == kInt32 ? sort_key(in.load<std::int32_t>(i), descending)
                             : sort_key(in.load<float>(i), descending);
    pairs.keys[i] = static_cast<std::int64_t>(key);
    pairs.values[i] = i;
  });
}

/// For short lines: an element's rank is the number of those that go before it.
__global__ void count_ranks_kernel(std::int64_t* out, Lines kept, const std::int64_t* keys,
                                   Lines lines) {
  for_each_index(lines.count(), [&](std::int64_t at) {
    const std::int64_t position = lines.position_of(at);
    const std::int64_t* const line = keys + at - position * lines.inner;
    const std::int64_t rank = stable_rank(line, lines.length, lines.inner, position);
    if (rank < kept.length) out[kept.offset(lines.line_of(at), rank)] = position;
  });
}

__global__ void line_keys_kernel(Pairs pairs, Lines lines) {
  for_each_index(lines.count(),
                 [&](std::int64_t i) { pairs.keys[i] = lines.line_of(pairs.values[i]); });
}

__global__ void positions_kernel(std::int64_t* out, Lines kept, const std::int64_t* sorted,
                                 Lines lines) {
  for_each_index(kept.count(), [&](std::int64_t at) {
    out[at] = lines.position_of(sorted[kept.line_of(at) * lines.length + kept.position_of(at)]);
  });
}

void arg_sort(const Call& call, Context& context) {
  const Operand& in = call.reads[0];
  if (call.writes[0].count == 0) return;
  auto* const out = static_cast<std::int64_t*>(call.writes[0].data);
  const Lines kept = lines_of(call.writes[0]);
  const Lines lines = lines_of(in);
  const Grid grid = grid_for(in.count, context);
  Pairs pairs = scratch_pairs(in.count, context);
  start(context, grid, keys_kernel, pairs, in, in.count, call.params.as<SortParams>().descending);
  if (lines.length <= kShortSort) {
    return start(context, grid, count_ranks_kernel, out, kept, pairs.keys, lines);
  }
  // All lines are sorted together, and then by line, which keeps the order within each.
  pairs = sort_pairs(pairs, in.count, elementSize(in.dtype) == 8 ? 64 : 32, context);
  if (const std::uint64_t last = in.count / lines.length - 1; last > 0) {
    start(context, grid, line_keys_kernel, pairs, lines);
    pairs = sort_pairs(pairs, in.count, static_cast<int>(std::bit_width(last)), context);
  }
  start(context, grid_for(kept.count(), context), positions_kernel, out, kept, pairs.values, lines);
}

}  // namespace

void add_lines(Launchers& table) {
  table[Op::Scan] = scan;
  table[Op::ArgSort] = arg_sort;
}

}  // namespace accrue::detail::kernel::cuda
