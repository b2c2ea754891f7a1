// Finding shared memory among the operands of a list kernel.
#include "runtime/tensor/list_overlap.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "runtime/core/shape.h"

namespace accrue::detail {
namespace {

using kernel::Operand;
using Address = std::uintptr_t;

Address start(const Operand& x) { return reinterpret_cast<Address>(x.data); }
Address pitch(const Operand& x, int dim) { return x.strides[dim] * elementSize(x.dtype); }
bool has_elements(const Operand& x) { return x.in_memory() && x.count > 0; }

/// The bytes that `x` spans, leaving out the dimensions that move by a multiple of `period`.
Address extent(const Operand& x, Address period = 0) {
  if (period == 0 && x.kind == Operand::Kind::Contiguous) return x.count * elementSize(x.dtype);
  Address bytes = elementSize(x.dtype);
  for (int dim = 0; dim < x.rank; ++dim) {
    if (period == 0 || pitch(x, dim) % period != 0) bytes += (x.sizes[dim] - 1) * pitch(x, dim);
  }
  return bytes;
}

/// Whether, modulo one of the strides of `a`, the two lie in separate intervals.
bool interleaves(const Operand& a, const Operand& b) {
  for (int dim = 0; dim < a.rank; ++dim) {
    const Address period = pitch(a, dim);
    if (a.sizes[dim] == 1 || period == 0) continue;
    const Address gap = (start(b) % period + period - start(a) % period) % period;
    if (extent(a, period) <= gap && gap + extent(b, period) <= period) return true;
  }
  return false;
}

bool same_elements(const Operand& a, const Operand& b) {
  const auto rank = static_cast<std::size_t>(a.rank);
  return a.data == b.data && a.dtype == b.dtype && a.rank == b.rank &&
         std::equal(a.sizes, a.sizes + rank, b.sizes) &&
         same_layout({a.sizes, rank}, {a.strides, rank}, {b.strides, rank});
}

struct Range {
  Address begin;
  Address end;
  Address reach;  ///< The furthest end of this range and those sorted before it.
  std::size_t position;
};

}  // namespace

std::optional<ListOverlap> find_overlap(std::span<const Operand> writes,
                                        std::span<const Operand> reads) {
  thread_local std::vector<Range> kept_between_calls;
  std::vector<Range>& ranges = kept_between_calls;
  ranges.clear();
  for (std::size_t i = 0; i < writes.size(); ++i) {
    const Operand& x = writes[i];
    if (has_elements(x)) ranges.push_back({start(x), start(x) + extent(x), 0, i});
  }
  std::ranges::sort(ranges, {}, &Range::begin);

  // Looks at the ranges before `last`, all of which begin before the end of `x`.
  const auto collides = [&](const Operand& x, std::size_t position,
                            std::size_t last) -> std::optional<ListOverlap> {
    while (last > 0 && ranges[last - 1].reach > start(x)) {
      const Range& range = ranges[--last];
      const Operand& written = writes[range.position];
      if (range.end <= start(x) || interleaves(written, x) || interleaves(x, written)) continue;
      if (position == writes.size() + range.position && same_elements(written, x)) continue;
      return ListOverlap{range.position, position};
    }
    return std::nullopt;
  };

  for (std::size_t i = 0; i < ranges.size(); ++i) {
    ranges[i].reach = std::max(ranges[i].end, i > 0 ? ranges[i - 1].reach : 0);
    if (auto found = collides(writes[ranges[i].position], ranges[i].position, i)) return found;
  }
  for (std::size_t i = 0; i < reads.size(); ++i) {
    const Operand& x = reads[i];
    if (!has_elements(x)) continue;
    const auto beyond = std::ranges::lower_bound(ranges, start(x) + extent(x), {}, &Range::begin);
    if (auto found = collides(x, writes.size() + i, beyond - ranges.begin())) return found;
  }
  return std::nullopt;
}

}  // namespace accrue::detail
