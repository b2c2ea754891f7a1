// Which work last wrote each byte, and which has read it since.
#pragma once

#include <accrue/detail/small_vector.h>

#include <cstdint>
#include <map>
#include <memory>

#include "runtime/core/function_ref.h"
#include "runtime/core/vector_clock.h"

namespace accrue::detail::simulated {

using Address = std::uintptr_t;

inline Address address_of(const void* data) { return reinterpret_cast<Address>(data); }

/// The bytes from `begin` up to `end`.
struct Bytes {
  Address begin;
  Address end;
};

/// One use of memory, at a time on a timeline.
struct Touch {
  bool is_before(const VectorClock& clock) const { return time <= clock[timeline]; }

  std::size_t timeline;
  std::uint64_t time;
  bool writes;
};
using TouchPtr = std::shared_ptr<const Touch>;

/// A write replaces all that is known of its bytes, and a read replaces its timeline's last, so the
/// size depends on how memory is divided and not on how long the program has run.
class Shadow {
 public:
  /// Finds the touches that conflict with a use of `bytes` by work that is at `clock`. One may be
  /// found several times.
  void check(Bytes bytes, bool writes, const VectorClock& clock,
             FunctionRef<void(const TouchPtr&)> found) const;
  void note(Bytes bytes, const TouchPtr& touch);

  void forget(Bytes bytes);
  /// Forgets only the touches that are before `clock`.
  void forget_before(Bytes bytes, const VectorClock& clock);

 private:
  struct Cell {
    Address end;
    TouchPtr write;
    SmallVector<TouchPtr, 2> reads;
  };
  using Cells = std::map<Address, Cell>;

  /// Makes sure that no cell crosses `at`, and returns the first from there on.
  Cells::iterator split(Address at);

  Cells cells_;  // By first byte. They do not overlap.
};

}  // namespace accrue::detail::simulated
