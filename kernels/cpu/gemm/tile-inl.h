// The micro-kernel: a few rows of A times panels of B, summed in registers.
#if defined(ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H
#undef ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H
#else
#define ACCRUE_KERNELS_CPU_GEMM_TILE_INL_H
#endif

#include <algorithm>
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

/// A matrix seen as strips, each of which holds the rows of one tile.
struct Striped {
  float* data;
  Index strip_stride;
  Index row_stride;

  float* strip(Index index) const { return data + index * strip_stride; }
};

/// c = alpha * a @ b + addend, for `count` strips of one height.
struct Strips {
  Striped a;
  Panels b;
  Striped c;
  Striped addend;  ///< May be c, or all zeros for none.
  Index count;
  Index columns;  ///< A tile starts at each multiple of kPanel below this.
  Index steps;    ///< At least 1. Each takes one row of b, and `depth` elements from each row of a.
  const float* alpha;       ///< Null for 1. As a value it would take registers that the tile needs.
  bool adds_first = false;  ///< The sums start from the addend. Only at depth 1, without alpha.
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

// Unlike Floats it has no constructor, whose loop over a tile would put the tile in memory.
using TileSum = Floats::Raw;

// Hides where a pointer came from. Otherwise compilers keep one pointer for every row of every
// matrix, run out of registers, and spend more on a shallow tile's addresses than on its sums.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

/// Calls visit(sum, address) for each vector of a tile, which lies in rows `stride` apart.
template <Index Rows, Index Vectors, class T, class Visit>
HWY_INLINE void for_each_sum(TileSum (&sums)[Rows][Vectors], T* row, Index stride,
                             const Visit& visit) {
  ACCRUE_UNROLL
  for (Index r = 0; r < Rows; ++r) {
    if (r > 0) row = opaque(row + stride);
    ACCRUE_UNROLL
    for (Index v = 0; v < Vectors; ++v) visit(sums[r][v], row + v * kLanes);
  }
}

/// A pass of its own, so that every load comes before any store: rows that are a multiple of 4 KiB
/// apart would otherwise look to the core as if they depended on each other.
template <Index Rows, Index Vectors>
HWY_INLINE void add_to_tile(TileSum (&sums)[Rows][Vectors], const float* addend, Index stride) {
  for_each_sum(sums, addend, stride, [](TileSum& sum, const float* from) HWY_ATTR {
    sum = hn::Add(sum, load(from).raw);
  });
}

template <Index Rows, Index Vectors>
HWY_INLINE void store_tile(TileSum (&sums)[Rows][Vectors], float* c, Index stride) {
  for_each_sum(sums, c, stride, [](TileSum& sum, float* to) HWY_ATTR { store(Floats(sum), to); });
}

/// The largest tiles of AVX-512 take B and C faster than the hardware fetches them.
template <Index Depth, Index Rows, Index Vectors>
inline constexpr bool kPrefetches = Depth == 1 && Rows >= 5 && Vectors* kLanes == 64;

/// If `ahead` is a number, each step fetches the cache line that is so many floats on in B.
template <Index Depth, Index Rows, Index Vectors, class Ahead = std::nullptr_t>
HWY_INLINE void sum_tile(const Strips& s, const float* a, const float* b,
                         TileSum (&sums)[Rows][Vectors], [[maybe_unused]] Ahead ahead = {}) {
  Index step = 0;
  do {
    if constexpr (std::is_integral_v<Ahead>) {
      __builtin_prefetch(b + step * s.b.row_stride + ahead, /*rw=*/0, /*locality=*/2);
    } else if constexpr (kPrefetches<Depth, Rows, Vectors>) {
      ACCRUE_UNROLL
      for (Index v = 0; v < Vectors; ++v) {
        __builtin_prefetch(b + step * s.b.row_stride + 8 * kPanel + v * kLanes);
      }
    }
    Floats::Raw right[Vectors];
    ACCRUE_UNROLL
    for (Index v = 0; v < Vectors; ++v) right[v] = load(b + step * s.b.row_stride + v * kLanes).raw;
    ACCRUE_UNROLL
    for (Index r = 0; r < Rows; ++r) {
      const Floats left = repeat<Depth>(a + r * s.a.row_stride + step * Depth);
      ACCRUE_UNROLL
      for (Index v = 0; v < Vectors; ++v) sums[r][v] = hn::MulAdd(left.raw, right[v], sums[r][v]);
    }
  } while (++step != s.steps);
}

/// The tile of one strip that starts at `column`.
template <Index Depth, Index Rows, Index Vectors, class... Ahead>
HWY_INLINE void multiply_tile(const Strips& s, const float* a, const float* panel,
                              const float* addend, float* c, Index column, Ahead... ahead) {
  TileSum sums[Rows][Vectors];
  const bool adds_first = Depth == 1 && s.adds_first && addend != nullptr;
  if (adds_first) {
    for_each_sum(sums, addend + column, s.addend.row_stride,
                 [](TileSum& sum, const float* from) HWY_ATTR { sum = load(from).raw; });
  } else {
    for_each_sum(sums, c, 0, [](TileSum& sum, float*) HWY_ATTR { sum = Floats().raw; });
  }
  if (kPrefetches<Depth, Rows, Vectors> && !adds_first && s.steps > 128) {
    for_each_sum(sums, c + column, s.c.row_stride,
                 [](TileSum&, float* to) { __builtin_prefetch(to, /*rw=*/0, /*locality=*/2); });
  }
  sum_tile<Depth>(s, a, panel, sums, ahead...);
  if (HWY_UNLIKELY(s.alpha != nullptr)) {
    for_each_sum(sums, c, 0,
                 [&](TileSum& sum, float*) HWY_ATTR { sum = hn::Mul(sum, Floats(*s.alpha).raw); });
  }
  if (addend != nullptr && !adds_first) add_to_tile(sums, addend + column, s.addend.row_stride);
  store_tile(sums, c + column, s.c.row_stride);
}

template <Index Depth, Index Rows, Index Vectors>
void multiply_strips(const Strips& strips) {
  const Strips s = strips;  // vector stores may alias anything, but not a local
  for (Index t = 0; t < s.count; ++t) {
    const float* const a = opaque(s.a.strip(t));
    const float* const addend = s.addend.strip(t);
    float* const c = s.c.strip(t);
    for (Index column = 0, panel = 0; column < s.columns;
         column += kPanel, panel += s.b.panel_stride) {
      multiply_tile<Depth, Rows, Vectors>(s, a, s.b.data + panel, addend, c, column);
    }
  }
}

/// The same for a few rows of a B that comes from memory. A panel stays in L1 for all the strips,
/// which share out the fetching of the rows below it.
template <Index Rows>
void sweep_strips(const Strips& strips) {
  constexpr Index kLine = 64 / sizeof(float);
  const Strips s = strips;
  for (Index column = 0; column < s.columns; column += kPanel) {
    for (Index t = 0; t < s.count; ++t) {
      multiply_tile<1, Rows, kTileVectors>(s, opaque(s.a.strip(t)), s.b.data + column,
                                           s.addend.strip(t), s.c.strip(t), column,
                                           s.steps * s.b.row_stride + t * kLine % kPanel);
    }
  }
}

using StripKernel = void (*)(const Strips&);

template <Index Depth, Index... I>
constexpr std::array<StripKernel, sizeof...(I)> strip_kernels(
    std::integer_sequence<Index, I...> /*shapes*/) {
  return {multiply_strips<Depth, I / kTileVectors + 1, I % kTileVectors + 1>...};
}

/// Returns visit(depth as a constant). These are the depths that a Plan chooses from.
template <class Visit>
HWY_INLINE auto with_depth(Index depth, const Visit& visit) {
  constexpr Index kQuarter = std::max<Index>(kLanes / 4, 1);
  if (depth == 1) return visit(std::integral_constant<Index, 1>());
  if (depth == 2) return visit(std::integral_constant<Index, std::min<Index>(kLanes, 2)>());
  if (depth == kQuarter) return visit(std::integral_constant<Index, kQuarter>());
  if (depth == kLanes) return visit(std::integral_constant<Index, kLanes>());
  return visit(std::integral_constant<Index, std::min<Index>(kLanes, 4)>());
}

inline StripKernel sweep_kernel(Index rows) {
  static constexpr StripKernel kByRows[kTileRows] = {sweep_strips<1>, sweep_strips<2>,
                                                     sweep_strips<3>, sweep_strips<4>,
                                                     sweep_strips<5>, sweep_strips<6>};
  return kByRows[rows - 1];
}

inline StripKernel strip_kernel(Index depth, Index rows, Index vectors) {
  return with_depth(depth, [=](auto constant) {
    static constexpr std::array kByShape = strip_kernels<decltype(constant)::value>(
        std::make_integer_sequence<Index, kTileRows * kTileVectors>());
    return kByShape[(rows - 1) * kTileVectors + vectors - 1];
  });
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
