// The micro-kernel: a few rows of A times panels of B, summed in registers.
#if defined(ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H
#undef ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H
#else
#define ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H
#endif

#include <array>
#include <cstring>
#include <utility>

#include "kernels/cpu/gemm/plan.h"
#include "kernels/cpu/simd-inl.h"

// Sums stay in registers only if the loops over a tile are unrolled, at every optimisation level.
#ifndef ACCRUE_UNROLL
#define ACCRUE_UNROLL _Pragma("GCC unroll 16")
#endif

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

using gemm::Index;
using gemm::kTileRows;
using Floats = Vec<float>;

inline constexpr Index kLanes = Floats::kLanes;
// Six rows of four vectors need 29 of the 32 registers of AVX-512 and NEON; of two, 15 of 16.
inline constexpr Index kTileVectors = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr Index kPanel = kLanes * kTileVectors;

/// Element (r, c) is at data[c / kPanel * panel_stride + r * row_stride + c % kPanel].
struct Panels {
  float* data;
  Index row_stride;
  Index panel_stride = kPanel;  ///< This default describes a plain row-major matrix.
};

/// One row of tiles: c = alpha * a @ b + addend.
struct Strip {
  const float* a;
  Index a_stride;
  Panels b;
  float* c;
  Index c_stride;
  const float* addend;  ///< May be null, or c.
  Index addend_stride;
  Index steps;  ///< At least 1. Each takes one row of b, and `depth` elements from each row of a.
  Index panels;
  float alpha;
};

/// Fills a vector with copies of `Depth` neighbours.
template <Index Depth>
HWY_INLINE Floats repeat(const float* from) {
  if constexpr (Depth == 1) {
    return Floats(*from);
  } else if constexpr (Depth == kLanes) {
    return load(from);
  } else if constexpr (Depth == 4) {
    return hn::LoadDup128(Floats::Tag(), from);
  } else {
    static_assert(Depth == 2);
    double pair;
    std::memcpy(&pair, from, sizeof pair);
    return hn::BitCast(Floats::Tag(), Vec<std::conditional_t<Depth == 2, double, float>>(pair).raw);
  }
}

template <bool First, Index Depth, Index Rows, Index Vectors>
HWY_INLINE void tile_step(const float* a, Index a_stride, const float* b,
                          Floats (&sums)[Rows][Vectors]) {
  Floats right[Vectors];
  ACCRUE_UNROLL
  for (Index v = 0; v < Vectors; ++v) right[v] = load(b + v * kLanes);
  ACCRUE_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    const Floats left = repeat<Depth>(a + r * a_stride);
    ACCRUE_UNROLL
    for (Index v = 0; v < Vectors; ++v) {
      sums[r][v] = First ? left * right[v] : fma(left, right[v], sums[r][v]);
    }
  }
}

template <Index Depth, Index Rows, Index Vectors>
void multiply_strip(const Strip& strip) {
  const Strip s = strip;  // vector stores may alias anything, but not a local
  for (Index panel = 0; panel < s.panels; ++panel) {
    const float* b = s.b.data + panel * s.b.panel_stride;
    Floats sums[Rows][Vectors];
    tile_step<true, Depth>(s.a, s.a_stride, b, sums);
    for (Index step = 1; step < s.steps; ++step) {
      tile_step<false, Depth>(s.a + step * Depth, s.a_stride, b + step * s.b.row_stride, sums);
    }
    if (HWY_UNLIKELY(s.alpha != 1)) {
      ACCRUE_UNROLL
      for (Index r = 0; r < Rows; ++r) {
        ACCRUE_UNROLL
        for (Index v = 0; v < Vectors; ++v) sums[r][v] = sums[r][v] * Floats(s.alpha);
      }
    }
    // Every load comes before any store: rows that are a multiple of 4 KiB apart would otherwise
    // look to the core as if they depended on each other.
    if (s.addend != nullptr) {
      ACCRUE_UNROLL
      for (Index r = 0; r < Rows; ++r) {
        const float* addend = s.addend + panel * kPanel + r * s.addend_stride;
        ACCRUE_UNROLL
        for (Index v = 0; v < Vectors; ++v) sums[r][v] = sums[r][v] + load(addend + v * kLanes);
      }
    }
    ACCRUE_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      float* c = s.c + panel * kPanel + r * s.c_stride;
      ACCRUE_UNROLL
      for (Index v = 0; v < Vectors; ++v) store(sums[r][v], c + v * kLanes);
    }
  }
}

using StripKernel = void (*)(const Strip&);

template <Index Depth, Index... I>
constexpr std::array<StripKernel, sizeof...(I)> strip_kernels(
    std::integer_sequence<Index, I...> /*shapes*/) {
  return {multiply_strip<Depth, I / kTileVectors + 1, I % kTileVectors + 1>...};
}

/// The depth that lets a vector hold four columns.
inline constexpr Index kQuarterDepth = kLanes >= 4 ? kLanes / 4 : 1;

inline StripKernel strip_kernel(Index depth, Index rows, Index vectors) {
  using Shapes = std::make_integer_sequence<Index, kTileRows * kTileVectors>;
  static constexpr std::array kByDepth = {strip_kernels<1>(Shapes()),
                                          strip_kernels<kQuarterDepth>(Shapes()),
                                          strip_kernels<kLanes>(Shapes())};
  return kByDepth[(depth > 1) + (depth > kQuarterDepth)][(rows - 1) * kTileVectors + vectors - 1];
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
