// Chooses the instruction sets, and lets each family of kernels fill a Table for every one of them.
//
// A vectorised family includes this file before any of Highway's, defines
// `void add_x(Table&)` in cpu::HWY_NAMESPACE, and ends with ACCRUE_EXPORT_FAMILY(add_x) under
// `#if HWY_ONCE`. A family that is compiled once defines `void add_x(Tier, Table&)` itself.
// Both kinds are listed in cpu.cpp.
//
// Highway's headers take seconds to read for all the instruction sets, so a family is one source
// file. A large one includes its parts, as .inl files without guards.
#pragma once

#if !defined(__x86_64__)
// Only the compiler's own baseline, such as NEON. Vectors of unknown size cannot be wrapped.
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#elif defined(ACCRUE_NO_AVX512)
#define HWY_DISABLED_TARGETS ((HWY_AVX2 - 1) | HWY_SSE4 | HWY_SSSE3)
#else
// Better targets have lower bits. Each one costs as much code again, and these would gain little.
#define HWY_DISABLED_TARGETS ((HWY_AVX3 - 1) | HWY_SSE4 | HWY_SSSE3)
#endif

// Where no vector instructions are assured, use single lanes. The emulated vectors take minutes to
// compile, and in Highway 1.0 their greatest lane is never -infinity.
#define HWY_BROKEN_EMU128 1

#include <cstdint>

#include "kernels/table.h"

namespace accrue::detail::kernel::cpu {

/// Baseline is whatever the compiler's flags allow without a run-time check.
enum class Tier : std::uint8_t { Avx512, Avx2, Baseline };

}  // namespace accrue::detail::kernel::cpu

#define ACCRUE_EXPORT_FAMILY(name)                                                   \
  namespace accrue::detail::kernel::cpu {                                            \
  void name(Tier tier, Table& table) {                                               \
    void (*const by_tier[])(Table&) = {HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), \
                                       &HWY_STATIC_DISPATCH(name)};                  \
    by_tier[static_cast<int>(tier)](table);                                          \
  }                                                                                  \
  }
