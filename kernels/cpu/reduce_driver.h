// Runs reductions over any layouts and types, given only their loops over contiguous runs.
#pragma once

#include "kernels/cpu/movers.h"
#include "kernels/op.h"
#include "kernels/walk.h"

namespace accrue::detail::kernel::cpu {

/// Loops that add a term for each element of a matrix, whose rows start `stride` apart, to `sums`.
template <class T>
struct SumLoops {
  using Loop = void (*)(T* sums, const T* matrix, std::int64_t stride, std::int64_t rows,
                        std::int64_t columns);
  Loop by_row;
  Loop by_column;
};

/// Sum, Norm, All or Any, for float and double.
template <class T>
Status run_sum(Op op, const Call& call, const SumLoops<T>& loops, const Movers& movers) noexcept;

Status run_integer_sum(const Call& call, const Movers& movers) noexcept;

/// The greatest of at least one element, or NaN if there is one.
template <class T>
using GreatestLoop = T (*)(const T* values, std::int64_t count);

template <class T>
Status run_max(const Call& call, GreatestLoop<T> greatest, const Movers& movers) noexcept;

}  // namespace accrue::detail::kernel::cpu
