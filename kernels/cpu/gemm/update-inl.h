// The micro-kernel for C += A @ B with a short inner dimension, which is what a small micro-batch
// adds to the gradient of a weight.
//
// Such a tile is over in some tens of cycles, and its part of C comes from a distant cache. The
// core hides that wait only if it can see into the next tile, so the steps are unrolled and the
// tile has no instruction to spare: no zeroing, no branch and no second set of addresses.
#if defined(ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H
#undef ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H
#else
#define ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H
#endif

#include <array>
#include <utility>

#include "kernels/cpu/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

using gemm::kUpdateSteps;

inline constexpr Index kUpdateRows = gemm::update_rows({kLanes, kPanel});

/// For strips of whole panels whose addend is c, and whose alpha is 1.
template <Index Steps, Index Rows>
void update_strips(const Strips& strips) {
  const Strips s = strips;  // vector stores may alias anything, but not a local
  for (Index t = 0; t < s.count; ++t) {
    const float* a[Rows];
    ACCRUE_UNROLL
    for (Index r = 0; r < Rows; ++r) a[r] = opaque(s.a.strip(t) + r * s.a.row_stride);
    const float* panel = s.b.data;
    float* const end = s.c.strip(t) + s.columns;
    for (float* c = s.c.strip(t); c != end; c += kPanel, panel += s.b.panel_stride) {
      TileSum sums[Rows][kTileVectors];
      const float* b = panel;
      ACCRUE_UNROLL
      for (Index step = 0; step < Steps; ++step) {
        if (step > 0) b = opaque(b + s.b.row_stride);
        Floats::Raw right[kTileVectors];
        ACCRUE_UNROLL
        for (Index v = 0; v < kTileVectors; ++v) right[v] = load(b + v * kLanes).raw;
        ACCRUE_UNROLL
        for (Index r = 0; r < Rows; ++r) {
          const Floats::Raw left = Floats(a[r][step]).raw;
          ACCRUE_UNROLL
          for (Index v = 0; v < kTileVectors; ++v) {
            sums[r][v] =
                step == 0 ? hn::Mul(left, right[v]) : hn::MulAdd(left, right[v], sums[r][v]);
          }
        }
      }
      add_to_tile(sums, c, s.c.row_stride);
      store_tile(sums, opaque(c), s.c.row_stride);
    }
  }
}

template <Index... I>
constexpr std::array<StripKernel, sizeof...(I)> update_kernels(
    std::integer_sequence<Index, I...> /*shapes*/) {
  return {update_strips<I / kUpdateRows + 1, I % kUpdateRows + 1>...};
}

inline StripKernel update_kernel(Index steps, Index rows) {
  static constexpr std::array kByShape =
      update_kernels(std::make_integer_sequence<Index, kUpdateSteps * kUpdateRows>());
  return kByShape[(steps - 1) * kUpdateRows + rows - 1];
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
