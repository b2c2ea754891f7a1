// The values that an accumulation starts from, and the check of what it leaves.
#pragma once

#include "bench/worker/layout.h"

namespace worker {

/// Fills `sets` sets. Values use every bit of their type, and no term is too small to show.
void fill_operands(const Layout& layout, std::byte* first, std::int64_t sets = 1);

/// Throws unless, since it was filled, each sum of the set has had its term added once, and no
/// other byte has changed. Rounding is to the nearest; a finer term may be rounded first.
void verify_operands(const Layout& layout, const std::byte* set);

}  // namespace worker
