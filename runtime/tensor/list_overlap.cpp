// Finding shared memory among the operands of a list kernel.
#include "runtime/tensor/list_overlap.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/per_thread.h"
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

bool same_elements(const Operand& a, const Operand& b) {
  const auto rank = static_cast<std::size_t>(a.rank);
  return a.data == b.data && a.dtype == b.dtype && a.rank == b.rank &&
         std::equal(a.sizes, a.sizes + rank, b.sizes) &&
         same_layout({a.sizes, rank}, {a.strides, rank}, {b.strides, rank});
}

/// An operand's bytes, or their remainders modulo a period.
struct Range {
  Address begin;
  Address end;
  std::size_t position;
};

/// Divides operands into groups that cannot overlap each other: first by address, and then by
/// address modulo a stride, which separates the columns of a matrix. Pairs are compared only within
/// a group that cannot be divided further.
class OverlapSearch {
 public:
  OverlapSearch(std::span<const Operand> writes, std::span<const Operand> reads)
      : writes_(writes), reads_(reads) {}

  std::optional<ListOverlap> search(std::span<Range> group) const {
    const auto is_written = [&](const Range& each) { return each.position < writes_.size(); };
    if (group.size() < 2 || std::ranges::none_of(group, is_written)) return std::nullopt;
    if (!divide(group)) return compare_pairs(group);
    for (std::size_t count = 0; !group.empty(); group = group.subspan(count)) {
      count = connected(group);
      if (auto found = search(group.first(count))) return found;
    }
    return std::nullopt;
  }

 private:
  const Operand& at(std::size_t position) const {
    return position < writes_.size() ? writes_[position] : reads_[position - writes_.size()];
  }

  /// Tries addresses and then each stride, until the group's ranges have a gap.
  bool divide(std::span<Range> group) const {
    Address period = 0;
    do {
      lay_out(group, period);
      if (connected(group) < group.size()) return true;
    } while ((period = next_pitch(group, period)) != 0);
    return false;
  }

  /// Sorts by address, modulo `period` unless that is 0.
  void lay_out(std::span<Range> group, Address period) const {
    for (Range& each : group) {
      const Operand& x = at(each.position);
      each.begin = period == 0 ? start(x) : start(x) % period;
      each.end = each.begin + extent(x, period);
    }
    std::ranges::sort(group, {}, &Range::begin);
    if (period == 0) return;
    // Remainders lie on a circle. What the last ranges reach by wrapping round moves behind them.
    Address reach = std::ranges::max(group, {}, &Range::end).end;
    auto next = group.begin();
    for (; next != group.end() && next->begin + period < reach; ++next) {
      next->begin += period;
      next->end += period;
      reach = std::max(reach, next->end);
    }
    if (next == group.end()) group.front().end = reach;  // Together they cover the circle.
    std::rotate(group.begin(), next, group.end());
  }

  /// How many of the first ranges follow each other without a gap.
  static std::size_t connected(std::span<const Range> sorted) {
    std::size_t count = 1;
    for (Address reach = sorted[0].end; count < sorted.size() && sorted[count].begin < reach;) {
      reach = std::max(reach, sorted[count++].end);
    }
    return count;
  }

  /// The group's least stride in bytes that is above `period`, or 0.
  Address next_pitch(std::span<const Range> group, Address period) const {
    Address least = 0;
    for (const Range& each : group) {
      const Operand& x = at(each.position);
      for (int dim = 0; dim < x.rank; ++dim) {
        if (x.sizes[dim] == 1 || pitch(x, dim) <= period) continue;
        least = least == 0 ? pitch(x, dim) : std::min(least, pitch(x, dim));
      }
    }
    return least;
  }

  std::optional<ListOverlap> compare_pairs(std::span<Range> group) const {
    lay_out(group, 0);
    for (const Range& a : group) {
      if (a.position >= writes_.size()) continue;
      for (const Range& b : group) {
        if (&a == &b || a.end <= b.begin || b.end <= a.begin) continue;
        if (Range pair[] = {a, b}; !divide(pair)) return ListOverlap{a.position, b.position};
      }
    }
    return std::nullopt;
  }

  std::span<const Operand> writes_;
  std::span<const Operand> reads_;
};

}  // namespace

std::optional<ListOverlap> find_overlap(std::span<const Operand> writes,
                                        std::span<const Operand> reads) {
  auto& ranges = per_thread<std::vector<Range>>();
  ranges.clear();
  for (std::size_t i = 0; i < writes.size(); ++i) {
    if (has_elements(writes[i])) ranges.push_back({.position = i});
  }
  for (std::size_t i = 0; i < reads.size(); ++i) {
    // Whatever overlaps a read in place also overlaps its write.
    const bool in_place =
        i < writes.size() && has_elements(writes[i]) && same_elements(writes[i], reads[i]);
    if (has_elements(reads[i]) && !in_place) ranges.push_back({.position = writes.size() + i});
  }
  return OverlapSearch(writes, reads).search(ranges);
}

}  // namespace accrue::detail
