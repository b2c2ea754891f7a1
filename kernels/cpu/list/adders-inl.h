// sum += scale * term on contiguous sums, in a loop of its own for each pair of floating types.
#if defined(ACCRUE_KERNELS_CPU_LIST_ADDERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_LIST_ADDERS_INL_H
#undef ACCRUE_KERNELS_CPU_LIST_ADDERS_INL_H
#else
#define ACCRUE_KERNELS_CPU_LIST_ADDERS_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/table.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// Work of this many elements is taken to be far from the core, and is prefetched. That gains up to
/// a fifth from memory, nothing from a shared cache, and loses a tenth from the core's own.
inline constexpr std::int64_t kFar = std::int64_t{1} << 19;

/// Works on the calling thread.
using AddRun = void (*)(void* sums, const void* terms, std::int64_t count, double scale,
                        bool far) noexcept;
AddRun add_run_for(ScalarType sum, ScalarType term);
/// The same for terms of any stride.
void add_strided_run(const FlatSum& pair, double scale) noexcept;

/// These share large work among threads.
extern const FlatAdders kFlatAdders;

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
