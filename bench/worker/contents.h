// The values that an accumulation starts from, and the check of what it leaves.
#pragma once

#include "bench/worker/layout.h"

namespace worker {

enum class Values {
  /// They use every bit of their type, and no term is too small to show.
  Ordinary,
  /// NaN, infinities, subnormals, signed zeros, rounding ties and sums that overflow.
  Special,
};

/// Values repeat with a prime period, so that filling and checking run at the speed of memory.
class Contents {
 public:
  /// `layout` must outlive it.
  Contents(const Layout& layout, Values values);

  void fill(std::byte* first, std::int64_t sets = 1) const;

  /// Empty if, since the set was filled, each sum has had its term added once and no other byte has
  /// changed. Otherwise it describes the first fault.
  std::string fault_in(const std::byte* set);

 private:
  std::string fault_in_sums(std::size_t tensor, const std::byte* sums);

  const Layout& layout_;
  // One period of each. A result is known to be right for the sum in the same place.
  std::vector<std::byte> sums_, terms_, results_;
};

}  // namespace worker
