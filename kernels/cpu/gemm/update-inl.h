// C += A @ B with a short inner dimension, which is what a small micro-batch adds to the gradient
// of a weight.
//
// Each element of C comes from a distant cache for only a few multiply-adds, so nothing else may
// take up the loads. A few columns of B, for all the steps, stay in registers while a strip of rows
// passes under them, and float32 operands are not packed. Each element is one chain of additions
// that starts from C, as in chained.inl.
#if defined(ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H
#undef ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H
#else
#define ACCRUE_KERNELS_CPU_GEMM_UPDATE_INL_H
#endif

#include <hwy/cache_control.h>

#include <array>
#include <utility>

#include "kernels/cpu/gemm/operands-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

// Eight steps of three vectors take 24 of 32 registers. With 16, most of B is read from the stack
// anyway, and a larger piece spreads the cost of putting it there.
inline constexpr bool kHas32Registers = kTileVectors == 4;
inline constexpr Index kUpdateVectors = kHas32Registers ? 3 : 4;
inline constexpr Index kUpdateRows = kHas32Registers ? 12 : 24;

/// Rows of A and C that lie at equal distances, and all of B.
struct UpdateStrip {
  const float* a;
  const float* b;
  float* c;
  Index rows;
  Index a_row_stride, a_step_stride, b_row_stride, c_row_stride;
};

/// Updates `Vectors` vectors, of `count` elements each, in every row of a strip.
template <Index Steps, Index Vectors, class Count = Whole>
HWY_INLINE void update_columns(const UpdateStrip& s, Index column, Count count = {}) {
  constexpr Index kLine = 64 / sizeof(float);
  constexpr Index kAhead = 3 * kLine;
  Floats::Raw right[Steps][Vectors];
  for_each_sum(right, s.b + column, s.b_row_stride,
               [&](Floats::Raw& value, const float* from)
                   HWY_ATTR { value = load(from, count).raw; });
  for (Index r = 0; r < s.rows; ++r) {
    const float* const a = opaque(s.a + r * s.a_row_stride);
    float* const c = opaque(s.c + r * s.c_row_stride + column);
    TileSum sums[Vectors];
    ACCRUE_UNROLL
    for (Index i = 0; i < Vectors * kLanes; i += kLine) hwy::Prefetch(c + i + kAhead);
    ACCRUE_UNROLL
    for (Index v = 0; v < Vectors; ++v) sums[v] = load(c + v * kLanes, count).raw;
    ACCRUE_UNROLL
    for (Index step = 0; step < Steps; ++step) {
      const Floats::Raw left = Floats(a[step * s.a_step_stride]).raw;
      ACCRUE_UNROLL
      for (Index v = 0; v < Vectors; ++v) sums[v] = hn::MulAdd(left, right[step][v], sums[v]);
    }
    ACCRUE_UNROLL
    for (Index v = 0; v < Vectors; ++v) store(Floats(sums[v]), c + v * kLanes, count);
  }
}

/// Addresses that agree in their low 12 bits share a cache set, and a load waits for any recent
/// store that looks alike in them. So a strip's rows are kept apart there, if their length allows
/// it.
inline Index count_strips(const gemm::Product& p) {
  constexpr Index kPage = 4096 / sizeof(float);
  constexpr Index kNear = 512 / sizeof(float);
  const Index fewest = ceil_div(p.m, kUpdateRows) | 1;
  if (fewest == 1) return 1;
  for (const Index strips : {fewest, fewest + 2}) {
    if ((strips * p.c.row_stride + kNear) % kPage >= 2 * kNear) return strips;
  }
  return fewest;
}

/// Strip t takes rows t, t + strips and so on, so that each runs on into one of the next strip.
template <Index Steps>
void update_in_steps(const gemm::Product& p) {
  const Index n = p.n;
  const Index strips = count_strips(p);
  for (Index t = 0; t < strips; ++t) {
    const UpdateStrip s{.a = p.a.floats() + t * p.a.row_stride,
                        .b = p.b.floats(),
                        .c = p.c.floats() + t * p.c.row_stride,
                        .rows = ceil_div(p.m - t, strips),
                        .a_row_stride = p.a.row_stride * strips,
                        .a_step_stride = p.a.column_stride,
                        .b_row_stride = p.b.row_stride,
                        .c_row_stride = p.c.row_stride * strips};
    Index column = 0;
    for (; column + kUpdateVectors * kLanes <= n; column += kUpdateVectors * kLanes) {
      update_columns<Steps, kUpdateVectors>(s, column);
    }
    for (; column + kLanes <= n; column += kLanes) update_columns<Steps, 1>(s, column);
    if (kLanes > 1 && column < n) update_columns<Steps, 1>(s, column, n - column);
  }
}

template <Index... I>
constexpr auto update_kernels(std::integer_sequence<Index, I...> /*steps*/) {
  return std::array{update_in_steps<I + 1>...};
}

/// The floats of working memory that update() needs, in which it widens half-precision operands.
inline Index update_room(const gemm::Product& p) {
  return p.a.dtype == kFloat32 ? 0 : p.k * (spaced(p.m) + spaced(p.n));
}

/// For one matrix of a product whose plan `is_update`.
inline void update(gemm::Product p, float* room) {
  if (p.a.dtype != kFloat32) {
    const Panels a{room, spaced(p.m)};
    const Panels b{room + p.k * a.row_stride, spaced(p.n)};
    pack(p.a.transposed(), p.k, p.m, a);
    pack(p.b, p.k, p.n, b);
    p.a = {a.data, 1, a.row_stride};
    p.b = {b.data, b.row_stride, 1};
  }
  static constexpr std::array kBySteps =
      update_kernels(std::make_integer_sequence<Index, gemm::kUpdateSteps>());
  kBySteps[p.k - 1](p);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
