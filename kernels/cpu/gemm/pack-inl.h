// Copies blocks of any layout and precision into the f32 layouts that the micro-kernel reads.
#if defined(ACCRUE_KERNELS_CPU_GEMM_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_GEMM_PACK_INL_H
#undef ACCRUE_KERNELS_CPU_GEMM_PACK_INL_H
#else
#define ACCRUE_KERNELS_CPU_GEMM_PACK_INL_H
#endif

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

#include "kernels/cpu/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

using gemm::Matrix;

HWY_INLINE float* column_of(const Panels& panels, Index column) {
  const auto position = static_cast<std::size_t>(column);
  return panels.data + position / kPanel * panels.panel_stride + position % kPanel;
}

#if HWY_TARGET != HWY_SCALAR
/// Four neighbours from every fourth line, side by side. Lines from `lines` on read as zeros.
template <class D, class Count>
HWY_INLINE hn::Vec<D> load_quads(D d, const hn::TFromD<D>* from, Index stride, Index line,
                                 [[maybe_unused]] Count lines) {
  if constexpr (hn::MaxLanes(D()) > 4) {
    const hn::Half<D> half;
    constexpr Index kHalfLanes = hn::MaxLanes(hn::Half<D>());
    return hn::Combine(d, load_quads(half, from, stride, line + kHalfLanes, lines),
                       load_quads(half, from, stride, line, lines));
  } else if constexpr (std::is_same_v<Count, Whole>) {
    return hn::LoadU(d, from + line * stride);
  } else {
    return line < lines ? hn::LoadU(d, from + line * stride) : hn::Zero(d);
  }
}

/// Turns four elements from each of a vector's worth of lines into four vectors.
template <class T, class Count>
HWY_INLINE void transpose_quads(const T* from, Index stride, Count lines, Floats::Raw (&out)[4]) {
  using Bits = typename Packing<T>::Bits;
  const Floats::Tag d;
  Floats::Raw in[4];
  ACCRUE_UNROLL
  for (Index i = 0; i < 4; ++i) {
    const auto* bits = reinterpret_cast<const Bits*>(from);
    in[i] =
        Packing<T>::widen(load_quads(hn::Rebind<Bits, Floats::Tag>(), bits, stride, i, lines)).raw;
  }
  const auto low_even = hn::InterleaveLower(d, in[0], in[2]);
  const auto low_odd = hn::InterleaveLower(d, in[1], in[3]);
  const auto high_even = hn::InterleaveUpper(d, in[0], in[2]);
  const auto high_odd = hn::InterleaveUpper(d, in[1], in[3]);
  out[0] = hn::InterleaveLower(d, low_even, low_odd);
  out[1] = hn::InterleaveUpper(d, low_even, low_odd);
  out[2] = hn::InterleaveLower(d, high_even, high_odd);
  out[3] = hn::InterleaveUpper(d, high_even, high_odd);
}
#endif

template <class T>
HWY_NOINLINE void pack_as(const Matrix& matrix, Index rows, Index columns, const Panels& panels) {
  const auto* from = static_cast<const T*>(matrix.data);
  const Index down = matrix.row_stride;
  const Index across = matrix.column_stride;
  const Panels to = panels;
  constexpr Index kLine = 64 / sizeof(T);
  if (across == 1) {
    // Pieces of long rows end before the hardware has learnt to fetch them.
    constexpr Index kRowsAhead = 6;
    const Index fetched_rows = down > 2 * columns ? rows - kRowsAhead : 0;
    for (Index r = 0; r < rows; ++r) {
      for (Index c = 0; r < fetched_rows && c < columns; c += kLine) {
        hwy::Prefetch(from + (r + kRowsAhead) * down + c);
      }
      for_each_vector<float>(columns, [&](Index c, auto count) HWY_ATTR {
        store(load(from + r * down + c, count), column_of(to, c) + r * to.row_stride);
      });
    }
    return;
  }
  Index done = 0;
#if HWY_TARGET != HWY_SCALAR
  if (down == 1) {
    done = rows / 4 * 4;
    for_each_vector<float>(columns, [&](Index c, auto count) HWY_ATTR {
      float* top = column_of(to, c);
      for (Index r = 0; r < done; r += 4) {
        // Over a cache line of each of these columns, one of each of the next is fetched.
        const Index next = c + kLanes + r % kLine * kLanes / kLine;
        for (Index i = 0; i < 4 * kLanes / kLine; ++i) {
          hwy::Prefetch(from + (next + i) * across + r);
        }
        Floats::Raw turned[4];
        transpose_quads(from + c * across + r, across, count, turned);
        ACCRUE_UNROLL
        for (Index i = 0; i < 4; ++i) store(Floats(turned[i]), top + (r + i) * to.row_stride);
      }
    });
  }
#endif
  for (Index r = done; r < rows; ++r) {
    store(Floats(), column_of(to, (columns - 1) / kLanes * kLanes) + r * to.row_stride);
    for (Index c = 0; c < columns; ++c) {
      column_of(to, c)[r * to.row_stride] = from[r * down + c * across];
    }
  }
}

/// Copies a block that is not empty, and fills the rest of each row's last vector with zeros.
inline void pack(const Matrix& matrix, Index rows, Index columns, const Panels& to) {
  switch (matrix.dtype) {
    case kFloat16: return pack_as<Half>(matrix, rows, columns, to);
    case kBFloat16: return pack_as<BFloat16>(matrix, rows, columns, to);
    default: return pack_as<float>(matrix, rows, columns, to);
  }
}

/// Makes one panel in which each step holds `Depth` neighbours from every line in turn. Spare lanes
/// of its last vector repeat the last line, and their sums are never used.
template <Index Depth>
void interleave(const Panels& lines, Index count, Index steps, const Panels& panel) {
  constexpr Index kSlots = kLanes / Depth;
  const Index stride = panel.row_stride;
  for (Index first = 0; first < count; first += kSlots) {
    const float* from[kSlots];
    for (Index i = 0; i < kSlots; ++i) {
      from[i] = lines.data + std::min(first + i, count - 1) * lines.row_stride;
    }
    float* to = panel.data + first * Depth;
    for (Index step = 0; step < steps; ++step, to += stride) {
      ACCRUE_UNROLL
      for (Index i = 0; i < kSlots; ++i) {
        std::memcpy(to + i * Depth, from[i] + step * Depth, Depth * sizeof(float));
      }
    }
  }
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
