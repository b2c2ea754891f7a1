#include "runtime/backends/sim/shadow.h"

#include <algorithm>

namespace accrue::detail::simulated {

Shadow::Cells::iterator Shadow::split(Address at) {
  const auto after = cells_.lower_bound(at);
  if (after == cells_.begin()) return after;
  Cell& before = std::prev(after)->second;
  if (before.end <= at) return after;
  const auto tail = cells_.emplace_hint(after, at, before);
  before.end = at;
  return tail;
}

void Shadow::check(Bytes bytes, bool writes, const VectorClock& clock,
                   FunctionRef<void(const TouchPtr&)> found) const {
  auto next = cells_.upper_bound(bytes.begin);
  if (next != cells_.begin() && std::prev(next)->second.end > bytes.begin) --next;
  for (; next != cells_.end() && next->first < bytes.end; ++next) {
    const Cell& cell = next->second;
    if (cell.write && !cell.write->is_before(clock)) found(cell.write);
    if (!writes) continue;
    for (const TouchPtr& read : cell.reads) {
      if (!read->is_before(clock)) found(read);
    }
  }
}

void Shadow::note(Bytes bytes, const TouchPtr& touch) {
  const auto last = split(bytes.end);
  auto next = split(bytes.begin);
  if (touch->writes) {
    cells_.emplace_hint(cells_.erase(next, last), bytes.begin, Cell{bytes.end, touch, {}});
    return;
  }
  for (Address at = bytes.begin; at < bytes.end; at = (next++)->second.end) {
    if (next == last || next->first > at) {
      next = cells_.emplace_hint(next, at, Cell{next == last ? bytes.end : next->first, {}, {}});
    }
    auto& reads = next->second.reads;
    TouchPtr* same = std::find_if(reads.begin(), reads.end(), [&](const TouchPtr& read) {
      return read->timeline == touch->timeline;
    });
    (same == reads.end() ? reads.emplace_back() : *same) = touch;
  }
}

void Shadow::forget(Bytes bytes) {
  const auto last = split(bytes.end);
  cells_.erase(split(bytes.begin), last);
}

void Shadow::forget_before(Bytes bytes, const VectorClock& clock) {
  const auto last = split(bytes.end);
  for (auto next = split(bytes.begin); next != last;) {
    Cell& cell = next->second;
    if (cell.write && cell.write->is_before(clock)) cell.write.reset();
    SmallVector<TouchPtr, 2> left;
    for (TouchPtr& read : cell.reads) {
      if (!read->is_before(clock)) left.push_back(std::move(read));
    }
    cell.reads = std::move(left);
    next = cell.write || !cell.reads.empty() ? std::next(next) : cells_.erase(next);
  }
}

}  // namespace accrue::detail::simulated
