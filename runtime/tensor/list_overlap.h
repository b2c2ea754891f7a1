// Finding shared memory among the operands of a list kernel.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "kernels/api.h"

namespace accrue::detail {

/// Positions in the writes followed by the reads. `written` is among the writes.
struct ListOverlap {
  std::size_t written;
  std::size_t other;
};

/// A written operand that may share memory with another, if there is one. A read may be the very
/// elements of the write at its position. Operands that interleave with a common pitch, as the
/// columns of a matrix do, are told apart. Overlap within one operand is not looked for. The time
/// is that of sorting the operands a few times.
std::optional<ListOverlap> find_overlap(std::span<const kernel::Operand> writes,
                                        std::span<const kernel::Operand> reads);

}  // namespace accrue::detail
