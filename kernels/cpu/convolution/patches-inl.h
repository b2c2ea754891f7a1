// Gathers a tile of a convolution's patches, a vector of columns at a time.
//
// The lanes of such a vector come from a few windows in x, each one vector long. They are the same
// for every channel, and a tap only shifts them. So any stride, dilation and padding costs a load,
// a permutation and a blend for each window, and an unstrided convolution that keeps the width has
// just one.
#if defined(ACCRUE_KERNELS_CPU_CONVOLUTION_PATCHES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_CONVOLUTION_PATCHES_INL_H
#undef ACCRUE_KERNELS_CPU_CONVOLUTION_PATCHES_INL_H
#else
#define ACCRUE_KERNELS_CPU_CONVOLUTION_PATCHES_INL_H
#endif

#include <algorithm>

#include "kernels/cpu/gemm/operands-inl.h"
#include "kernels/families/convolution.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// Returns visit(T()), where T is the element type of `type`, which is not kFloat64.
template <class Visit>
HWY_INLINE auto with_narrow_type(ScalarType type, const Visit& visit) {
  if (type == kFloat16) return visit(Half());
  if (type == kBFloat16) return visit(BFloat16());
  return visit(float());
}

/// What a kernel's words hold.
inline ScalarType term_type(const BlockKernel& kernel) {
  return kernel.terms == 2 ? kBFloat16 : kFloat32;
}

/// Bfloat16 instructions would spend more on padding a small product than they save.
inline const BlockKernel& kernel_for(const ConvolutionShape& shape, ScalarType type) {
  return block_kernel(shape.filters >= 16 && shape.depth() >= 32 ? type : kFloat32);
}

class Patches {
 public:
  static constexpr Index kMostColumns = 512;

  /// The `count` columns from `first` on, and then zeros up to `padded`, a multiple of kLanes.
  Patches(const ConvolutionShape& shape, const Operand& x, Index first, Padded count)
      : shape_(shape),
        x_(x),
        span_(x.count - (x.sizes[1] - 1) * shape.plane),
        vectors_(count.padded / kLanes) {
    const ConvolutionParams& p = shape.params;
    const auto steps = hn::Mul(hn::Iota(Tag(), 0), all(p.stride[2]));
    Index sample = first / shape.positions;
    Index at[] = {first % shape.positions / (shape.out[1] * shape.out[2]),
                  first / shape.out[2] % shape.out[1], first % shape.out[2]};
    Index windows = 0;
    // Each turn takes a run of columns that share a row of y, a vector and a window. Its stores
    // reach beyond the run, into what the next one overwrites.
    for (Index i = 0, run = 0; i < count.size; i += run) {
      Index offset = sample * x.sizes[1];
      for (int d = 0; d < 3; ++d) {
        const Index corner = at[d] * p.stride[d] - p.padding[d];
        offset = offset * shape.in[d] + corner;
        hn::StoreU(d == 2 ? hn::Add(all(corner), steps) : all(corner), Tag(), corners_[d] + i);
      }
      if (i % kLanes == 0) first_windows_[i / kLanes] = windows;
      if (i % kLanes == 0 || offset < starts_[windows - 1] ||
          offset >= starts_[windows - 1] + kLanes) {
        starts_[windows++] = offset;
      }
      const Index lane = offset - starts_[windows - 1];
      hn::StoreU(hn::Add(all(lane), steps), Tag(), lanes_ + i);
      hn::StoreU(all(windows - 1), Tag(), windows_ + i);

      run = std::min({shape.out[2] - at[2], count.size - i, kLanes - i % kLanes});
      if (lane + (run - 1) * p.stride[2] >= kLanes) run = ceil_div(kLanes - lane, p.stride[2]);
      at[2] += run;
      for (int d = 2; d >= 0 && at[d] == shape.out[d]; --d) {
        at[d] = 0;
        ++(d == 0 ? sample : at[d - 1]);
      }
    }
    hn::StoreU(all(-1), Tag(), windows_ + count.size);
    std::fill(first_windows_ + ceil_div(count.size, kLanes), first_windows_ + vectors_ + 1,
              windows);
  }

  /// Writes the rows of some of x's channels. If `type` is kBFloat16, x's is too, and the strides
  /// of `to` count such elements.
  void gather(Index channel, Index channels, const Panels& to, ScalarType type) const {
    if (type == kBFloat16) return gather_as<BFloat16, BFloat16>(channel, channels, to);
    with_narrow_type(x_.dtype, [&]<class In>(In) { gather_as<In, float>(channel, channels, to); });
  }

 private:
  using Tag = hn::RebindToSigned<Floats::Tag>;
  using Ints = hn::Vec<Tag>;

  static HWY_INLINE Ints all(Index value) {
    return hn::Set(Tag(), static_cast<std::int32_t>(value));
  }

  template <class In, class Out>
  void gather_as(Index channel, Index channels, const Panels& to) const {
    for (Index c = 0; c < channels;) {
      const In* const from = static_cast<const In*>(x_.data) + (channel + c) * shape_.plane;
      Out* const rows = reinterpret_cast<Out*>(to.data) + c * shape_.taps * to.row_stride;
      const Index left = span_ < kLanes ? 1 : channels - c;
      c += left >= 8   ? gather_some<8>(from, rows, to)
           : left >= 3 ? gather_some<3>(from, rows, to)
                       : gather_some<1>(from, rows, to);
    }
  }

  /// The lanes of a vector whose position along dimension `d` is in x, after a shift.
  HWY_INLINE hn::Mask<Tag> inside(int d, Index column, Index shift) const {
    const Ints at = hn::Add(hn::LoadU(Tag(), corners_[d] + column), all(shift));
    return hn::And(hn::Gt(at, all(-1)), hn::Lt(at, all(shape_.in[d])));
  }

  template <Index Channels, class In, class Out>
  HWY_NOINLINE Index gather_some(const In* from, Out* rows, const Panels& layout) const {
    const ConvolutionShape s = shape_;  // vector stores may alias anything, but not a local
    const Index row_stride = layout.row_stride, channel_stride = s.taps * row_stride;
    const Index span = span_, last_start = std::max<Index>(span - kLanes, 0);
    for (Index column = 0; column < vectors_ * kLanes; column += kLanes) {
      Out* to = rows + column / kPanel * layout.panel_stride + column % kPanel;
      const Index begin = first_windows_[column / kLanes],
                  end = first_windows_[column / kLanes + 1];
      const Ints lanes = hn::LoadU(Tag(), lanes_ + column);
      const Ints windows = hn::LoadU(Tag(), windows_ + column);
      const auto gather_tap = [&](hn::Mask<Tag> is_in_x, Index shift) HWY_ATTR {
        TileSum values[Channels];
        ACCRUE_UNROLL
        for (Index c = 0; c < Channels; ++c) values[c] = Floats().raw;
        for (Index window = begin; window < end; ++window) {
          // A window that would leave x's memory moves back into it, and keeps every lane in use.
          const Index wanted = starts_[window] + shift;
          const Index start = std::clamp<Index>(wanted, 0, last_start);
          const auto order = hn::IndicesFromVec(
              Floats::Tag(), hn::And(hn::Add(lanes, all(wanted - start)), all(kLanes - 1)));
          const auto takes =
              hn::RebindMask(Floats::Tag(), hn::And(is_in_x, hn::Eq(windows, all(window))));
          const In* source = from + start;
          ACCRUE_UNROLL
          for (Index c = 0; c < Channels; ++c) {
            if (c > 0) source = opaque(source + s.plane);
            const Floats loaded =
                Channels == 1 && span < kLanes ? load(source, span) : load(source);
            values[c] = hn::IfThenElse(takes, hn::TableLookupLanes(loaded.raw, order), values[c]);
          }
        }
        Out* row = to;
        ACCRUE_UNROLL
        for (Index c = 0; c < Channels; ++c) {
          if (c > 0) row = opaque(row + channel_stride);
          store(Floats(values[c]), row);
        }
        to += row_stride;
      };
      const std::int32_t* const dilation = s.params.dilation;
      for (Index i = 0; i < s.kernel[0]; ++i) {
        const auto in_depth = inside(0, column, i * dilation[0]);
        for (Index j = 0; j < s.kernel[1]; ++j) {
          const auto in_height = hn::And(in_depth, inside(1, column, j * dilation[1]));
          const Index line = (i * dilation[0] * s.in[1] + j * dilation[1]) * s.in[2];
          for (Index k = 0; k < s.kernel[2]; ++k) {
            gather_tap(hn::And(in_height, inside(2, column, k * dilation[2])),
                       line + k * dilation[2]);
          }
        }
      }
    }
    return Channels;
  }

  const ConvolutionShape& shape_;
  const Operand& x_;
  const Index span_;  // From a channel's first element to its last, in the last sample.
  const Index vectors_;
  // For each column: where its first tap lies, its window, and its lane in that.
  HWY_ALIGN std::int32_t corners_[3][kMostColumns + kLanes];
  HWY_ALIGN std::int32_t windows_[kMostColumns + kLanes];
  HWY_ALIGN std::int32_t lanes_[kMostColumns + kLanes];
  Index starts_[kMostColumns];                      // For each window, in a channel.
  Index first_windows_[kMostColumns / kLanes + 1];  // For each vector.
};

/// Calls visit(i, offset, length) for each run of `count` columns, from `first` on, that lies
/// evenly spaced in y. `i` counts from `first`, and the offset is that of y's first filter.
template <class Visit>
HWY_INLINE void for_each_run(const ConvolutionShape& shape, const Operand& y, Index first,
                             Index count, const Visit& visit) {
  const Index line = y.kind == Operand::Kind::Contiguous ? shape.positions : shape.out[2];
  for (Index i = 0, length = 0; i < count; i += length) {
    const Index position = (first + i) % shape.positions, row = position / shape.out[2];
    length = std::min(count - i, line - position % line);
    visit(i,
          (first + i) / shape.positions * y.strides[0] + row / shape.out[1] * y.strides[2] +
              row % shape.out[1] * y.strides[3] + position % shape.out[2] * y.strides[4],
          length);
  }
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
