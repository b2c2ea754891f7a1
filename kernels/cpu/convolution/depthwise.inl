// Depthwise convolutions, whose groups have one channel and one filter. There is no product to
// repay gathering patches, so each plane of x is copied once into a frame of zeros, where a tap is
// a fixed shift.
#include "kernels/cpu/convolution/patches-inl.h"
#include "kernels/cpu/tasks.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

class Depthwise {
 public:
  static bool suits(const ConvolutionShape& s) {
    // Threads share the weight's gradient by groups, so there must be some.
    return kLanes > 1 && s.channels == 1 && s.filters == 1 && s.groups >= 4 &&
           s.taps <= kMostTaps && s.kernel[0] == 1 && s.in[0] == 1 && s.out[0] == 1 &&
           s.params.padding[0] == 0 && s.params.stride[2] <= 2 &&
           height(s) <= kMostWords / width(s);
  }

  /// `y` may be its gradient.
  Depthwise(const ConvolutionShape& shape, const Operand& x, const Operand& y)
      : s_(shape),
        x_(x),
        y_(y),
        height_(height(s_)),
        width_(width(s_)),
        count_(round_up(s_.out[1] * ceil_div(s_.out[2], kLanes), kTogether)),
        runs_(count_) {
    if (!runs_) return;
    Run* run = runs_.data();
    for (Index row = 0; row < s_.out[1]; ++row) {
      for (Index column = 0; column < s_.out[2]; column += kLanes) {
        *run++ = {
            row * s_.params.stride[1] * width_ + column * s_.params.stride[2],
            is_packed() ? row * s_.out[2] + column : row * y.strides[3] + column * y.strides[4],
            std::min(kLanes, s_.out[2] - column)};
      }
    }
    std::fill(run, runs_.data() + count_, Run{0, s_.positions, 0});
    for (Index t = 0; t < s_.taps; ++t) {
      shifts_[t] = (t / s_.kernel[2] * s_.params.dilation[1] - least_shift(1)) * width_ +
                   t % s_.kernel[2] * s_.params.dilation[2] - least_shift(2);
    }
  }

  Status forward(const Operand& weight, const Operand& bias) const {
    return for_each(s_.samples * s_.groups, 1,
                    [&]<class T>(T, auto stride, Index plane, float* frame)
                        HWY_ATTR { convolve<T, stride>(plane, frame, weight, bias); });
  }

  Status weight_grad(const Operand& out) const {
    return for_each(s_.groups, s_.samples,
                    [&]<class T>(T, auto stride, Index group, float* frame)
                        HWY_ATTR { sum_taps<T, stride>(group, frame, out); });
  }

 private:
  static constexpr Index kMostTaps = 64;
  static constexpr Index kMostWords = 256 << 10;  // Of a frame.
  static constexpr Index kTogether = 4;           // Runs, which share the loading of a tap.

  /// Up to a vector of positions in one row of y.
  struct Run {
    Index in_frame, in_y, count;
  };

  static Index reach(const ConvolutionShape& s, int d) {
    return (s.kernel[d] - 1) * std::abs(s.params.dilation[d]);
  }
  static Index height(const ConvolutionShape& s) {
    return (s.out[1] - 1) * s.params.stride[1] + reach(s, 1) + 1;
  }
  static Index width(const ConvolutionShape& s) {
    return round_up(s.out[2], kLanes) * s.params.stride[2] + reach(s, 2);
  }
  Index least_shift(int d) const { return s_.params.dilation[d] < 0 ? -reach(s_, d) : 0; }
  bool is_packed() const { return y_.kind == Operand::Kind::Contiguous; }

  template <Index Stride>
  static HWY_INLINE Floats load_every(const float* from) {
#if HWY_TARGET != HWY_SCALAR
    if (Stride == 2) return hn::ConcatEven(Floats::Tag(), load(from + kLanes).raw, load(from).raw);
#endif
    return load(from);
  }

  // Inlined, these two would be most of the code.
  template <class T>
  static HWY_NOINLINE Floats load_part(const T* from, Index count) {
    return load(from, count);
  }
  template <class T>
  static HWY_NOINLINE void scatter(Floats values, T* to, Index count, Index spacing) {
    if (spacing == 1 && count < kLanes) return store(values, to, count);
    T lanes[kLanes];
    store(values, lanes);
    for (Index i = 0; i < count; ++i) to[i * spacing] = lanes[i];
  }

  /// Calls body(T(), stride, item, frame) for items that each cost so many planes.
  template <class Body>
  Status for_each(Index items, Index planes, const Body& body) const {
    if (!runs_) return runs_.failure();
    const Index words = height_ * width_ + kLanes;
    return parallel_for_with_room<float>(
        items, items_per_tile(planes * count_ * (s_.taps + 8) / 2), words,
        [&](Index begin, Index end, float* frame) HWY_ATTR {
          std::fill_n(frame, words, 0.0F);
          with_narrow_type(x_.dtype, [&](auto type) HWY_ATTR {
            for (Index item = begin; item < end; ++item) {
              if (s_.params.stride[2] == 1) {
                body(type, std::integral_constant<Index, 1>(), item, frame);
              } else {
                body(type, std::integral_constant<Index, 2>(), item, frame);
              }
            }
          });
        });
  }

  /// Every plane covers the same part of the frame, so the rest stays zero.
  template <class T>
  HWY_NOINLINE void fill_frame(Index plane, float* frame) const {
    const Index top = least_shift(1) - s_.params.padding[1];
    const Index left = least_shift(2) - s_.params.padding[2];
    const Index first = std::max<Index>(left, 0), pitch = s_.in[2], width = width_;
    const Index length = std::min(pitch, left + width) - first;
    const Index end = length > 0 ? std::min(s_.in[1], top + height_) : 0;
    const T* const all = static_cast<const T*>(x_.data);
    const Index size = x_.count;
    for (Index row = std::max<Index>(top, 0); row < end; ++row) {
      const Index from = plane * s_.plane + row * pitch + first;
      float* const to = frame + (row - top) * width + first - left;
      // The zeros after a row's end fall on the border, or on the next row before it is written.
      for (Index i = 0; i < length; i += kLanes) {
        const Index rest = std::min(length - i, kLanes);
        const T* const source = all + from + i;
        store(from + i + kLanes <= size ? keep_first(load(source), rest) : load_part(source, rest),
              to + i);
      }
    }
  }

  template <class T>
  HWY_NOINLINE void load_filter(const Operand& weight, Index group, float* to) const {
    const T* const filter = static_cast<const T*>(weight.data) + group * weight.strides[0];
    for (Index t = 0, i = 0, j = 0; t < s_.taps; ++t) {
      to[t] = filter[i * weight.strides[4] + j * weight.strides[5]];
      if (++j == s_.kernel[2]) j = 0, ++i;
    }
  }

  template <class T, Index Stride>
  void convolve(Index plane, float* frame, const Operand& weight, const Operand& bias) const {
    fill_frame<T>(plane, frame);
    const Index sample = plane / s_.groups, group = plane % s_.groups, taps = s_.taps;
    float weights[kMostTaps];
    load_filter<T>(weight, group, weights);
    const T* const biases = static_cast<const T*>(bias.data);
    const Floats offset(biases ? static_cast<float>(biases[group * bias.strides[0]]) : 0.0F);
    T* const y = static_cast<T*>(y_.data) + sample * y_.strides[0] + group * y_.strides[1];
    // Up to here in a packed plane, what a whole vector spills is overwritten by the next run.
    const Index last_whole = is_packed() ? s_.positions - kLanes : -1;
    const Index spacing = is_packed() ? 1 : y_.strides[4];

    for (const Run *runs = runs_.data(), *end = runs + count_; runs < end; runs += kTogether) {
      TileSum sums[kTogether];
      ACCRUE_UNROLL
      for (TileSum& sum : sums) sum = Floats().raw;
      for (Index t = 0; t < taps; ++t) {
        const float* const shifted = frame + shifts_[t];
        ACCRUE_UNROLL
        for (Index r = 0; r < kTogether; ++r) {
          sums[r] = hn::MulAdd(Floats(weights[t]).raw,
                               load_every<Stride>(shifted + runs[r].in_frame).raw, sums[r]);
        }
      }
      ACCRUE_UNROLL
      for (Index r = 0; r < kTogether; ++r) {
        const Floats values = Floats(sums[r]) + offset;
        if (runs[r].in_y <= last_whole) {
          store(values, y + runs[r].in_y);
        } else if (runs[r].count > 0) {
          scatter(values, y + runs[r].in_y, runs[r].count, spacing);
        }
      }
    }
  }

  template <class T, Index Stride>
  void sum_taps(Index group, float* frame, const Operand& out) const {
    const Index taps = s_.taps;
    TileSum totals[kMostTaps], sums[kMostTaps];
    for (Index t = 0; t < taps; ++t) totals[t] = Floats().raw;
    for (Index plane = group; plane < s_.samples * s_.groups; plane += s_.groups) {
      fill_frame<T>(plane, frame);
      for (Index t = 0; t < taps; ++t) sums[t] = Floats().raw;
      const T* const dy = static_cast<const T*>(y_.data) + plane * s_.positions;
      const Index last_whole = y_.count - plane * s_.positions - kLanes;
      for (const Run *runs = runs_.data(), *end = runs + count_; runs < end; runs += kTogether) {
        TileSum slopes[kTogether];
        // Not a Mask, whose implicit constructor GCC cannot compile for NEON.
        hn::Mask<Floats::Tag> is_used[kTogether];
        ACCRUE_UNROLL
        for (Index r = 0; r < kTogether; ++r) {
          const T* const from = dy + runs[r].in_y;
          slopes[r] = (runs[r].in_y <= last_whole || runs[r].count == kLanes
                           ? load(from)
                           : load_part(from, runs[r].count))
                          .raw;
          is_used[r] = hn::FirstN(Floats::Tag(), static_cast<std::size_t>(runs[r].count));
        }
        for (Index t = 0; t < taps; ++t) {
          Floats sum = sums[t];
          ACCRUE_UNROLL
          for (Index r = 0; r < kTogether; ++r) {
            const Floats values = load_every<Stride>(frame + shifts_[t] + runs[r].in_frame);
            sum = select(Mask<float>{is_used[r]}, fma(values, Floats(slopes[r]), sum), sum);
          }
          sums[t] = sum.raw;
        }
      }
      for (Index t = 0; t < taps; ++t) totals[t] = hn::Add(totals[t], sums[t]);
    }
    write_totals(totals, group, out);
  }

  HWY_NOINLINE void write_totals(const TileSum* totals, Index group, const Operand& out) const {
    const Index taps = s_.taps;
    with_narrow_type(out.dtype, [&]<class Out>(Out) HWY_ATTR {
      Out* const to = static_cast<Out*>(out.data) + group * taps;
      for (Index t = 0; t < taps; ++t) {
        const float total = sum_of_lanes(Floats(totals[t]));
        to[t] = Out(s_.params.accumulate ? static_cast<float>(to[t]) + total : total);
      }
    });
  }

  const ConvolutionShape& s_;
  const Operand &x_, &y_;
  const Index height_, width_;  // Of a frame.
  const Index count_;           // Of runs in a plane. The last few may be empty.
  const Scratch<Run> runs_;
  Index shifts_[kMostTaps];
};

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
