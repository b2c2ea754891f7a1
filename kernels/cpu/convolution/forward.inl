// Op::Convolution: y[filter, column] = weight[filter, row] @ patches[row, column], for each group.
//
// Each element is one chain of additions along the rows, so its bits depend on no tile, thread
// count or other sample.
#include <numeric>

#include "kernels/cpu/convolution/patches-inl.h"
#include "kernels/cpu/tasks.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

class Forward {
 public:
  Forward(const Call& call, const ConvolutionShape& shape)
      : s_(shape),
        y_(call.writes[0]),
        x_(call.reads[0]),
        weight_(call.reads[1]),
        bias_(call.reads[2]),
        kernel_(kernel_for(s_, x_.dtype)),
        padded_filters_(round_up(s_.filters, kernel_.row_unit)) {
    // A block of channels is a whole number of the kernel's steps.
    channels_ = channels_in_block(s_, kSteps * kernel_.terms,
                                  kernel_.k_unit() / std::gcd(kernel_.k_unit(), s_.taps));
    groups_ = std::clamp<Index>(kGroupSteps / s_.depth(), 1, s_.groups);
    if (channels_ < s_.channels) groups_ = 1;

    const Index rows = groups_ * channels_ * s_.taps;
    filters_ = round_up(gemm::even_block(s_.filters, kMostFilters), kernel_.row_unit);
    const Index fitting = (filters_ <= kFewFilters ? kNearWords : kFarWords) / (rows + filters_);
    columns_ = std::clamp<Index>(fitting / kUnit * kUnit, kUnit, Patches::kMostColumns);
    columns_ = round_up(gemm::even_block(s_.columns(), columns_), kUnit);
    while (tasks() < thread_count() && filters_ >= 64) filters_ = round_up(filters_ / 2, 16);

    panel_stride_ = spaced(rows * kPanel);
    pairs_at_ = columns_ / kPanel * panel_stride_;
    const Index steps = kernel_.steps(channels_ * s_.taps);
    sums_at_ = pairs_at_ + (kernel_.terms == 2 ? spaced(steps * columns_) : 0);
  }

  Status run() {
    const bool packs = weight_.kind != Operand::Kind::Contiguous ||
                       weight_.dtype != term_type(kernel_) || padded_filters_ != s_.filters ||
                       s_.depth() % kernel_.k_unit() != 0;
    const Index stride = packs ? spaced(kernel_.steps(s_.depth())) : s_.depth() / kernel_.terms;
    const Scratch<Word> packed(packs ? s_.groups * padded_filters_ * stride : 0);
    if (!packed) return packed.failure();
    left_ = {packs ? packed.data() : static_cast<Word*>(weight_.data), stride};
    if (packs && kernel_.terms == 2) {
      pack_weight<BFloat16, BFloat16>();
    } else if (packs) {
      with_narrow_type(weight_.dtype, [&]<class In>(In) { pack_weight<In, float>(); });
    }

    const Index work = groups_ * (filters_ + 8) * (s_.depth() + 8) * columns_ / 32;
    return parallel_for_with_room<Word>(tasks(), items_per_tile(2 * work),
                                        sums_at_ + filters_ * spaced(columns_),
                                        [&](Index begin, Index end, Word* room) HWY_ATTR {
                                          const gemm::KernelScope scope(kernel_);
                                          for (Index task = begin; task < end; ++task)
                                            compute(task, room);
                                        });
  }

 private:
  static constexpr Index kUnit = 64;  // Of columns: whole panels, for every kernel.
  static constexpr Index kSteps = 288;
  static constexpr Index kGroupSteps = 27;
  static constexpr Index kMostFilters = 256;
  // With few filters, gathering is much of the work, and a tile should stay in the L1 cache.
  static constexpr Index kFewFilters = 32;
  static constexpr Index kNearWords = 11 << 10;
  static constexpr Index kFarWords = 144 << 10;

  Index tasks() const {
    return ceil_div(s_.groups, groups_) * ceil_div(s_.filters, filters_) *
           ceil_div(s_.columns(), columns_);
  }

  /// Copies the weight to `left_`. Some filters go together, since they may be neighbours in
  /// memory.
  template <class In, class Out>
  void pack_weight() const {
    constexpr Index kFilters = 16;
    const Index blocks = ceil_div(padded_filters_, kFilters);
    const Index* const strides = weight_.strides;
    const Index pitch = left_.stride * kernel_.terms;
    const Index padded_depth = kernel_.steps(s_.depth()) * kernel_.terms;
    const auto pack_block = [&](Index group, Index first) {
      const Index filters = std::clamp<Index>(s_.filters - first, 0, kFilters);
      const In* const from = static_cast<const In*>(weight_.data) + group * strides[0];
      Out* const to =
          reinterpret_cast<Out*>(left_.data) + (group * padded_filters_ + first) * pitch;
      for (Index f = 0; f < std::min(kFilters, padded_filters_ - first); ++f) {
        std::fill(to + f * pitch + (f < filters ? s_.depth() : 0), to + f * pitch + padded_depth,
                  Out(0.0F));
      }
      Index row = 0;
      for (Index c = 0; c < s_.channels; ++c) {
        // In a transposed weight, the channels lie too far apart for the hardware to fetch them.
        for (Index i = 0; strides[2] > strides[1] && i < filters * strides[1]; i += 16) {
          hwy::Prefetch(from + (c + 4) * strides[2] + first * strides[1] + i);
        }
        for (Index i = 0; i < s_.kernel[0]; ++i) {
          for (Index j = 0; j < s_.kernel[1]; ++j) {
            for (Index k = 0; k < s_.kernel[2]; ++k, ++row) {
              const Index tap = c * strides[2] + i * strides[3] + j * strides[4] + k * strides[5];
              for (Index f = 0; f < filters; ++f) {
                to[f * pitch + row] = from[tap + (first + f) * strides[1]];
              }
            }
          }
        }
      }
    };
    parallel_for(s_.groups * blocks, items_per_tile(kFilters * s_.depth()),
                 [&](Index begin, Index end) {
                   for (Index i = begin; i < end; ++i)
                     pack_block(i / blocks, i % blocks * kFilters);
                 });
  }

  /// Some columns of some filters of some groups.
  void compute(Index task, Word* room) const {
    const Index tiles = ceil_div(s_.columns(), columns_), blocks = ceil_div(s_.filters, filters_);
    const Index first = task % tiles * columns_, count = std::min(columns_, s_.columns() - first);
    const Index filter = task / tiles % blocks * filters_;
    const Index filters = std::min(filters_, s_.filters - filter);
    const Index group = task / tiles / blocks * groups_;
    const Index groups = std::min(groups_, s_.groups - group);

    const Padded columns{count, round_up(count, gemm::kColumnUnit)};
    const Patches patches(s_, x_, {first, count}, gemm::kColumnUnit);
    const bool pairs = kernel_.terms == 2;
    const Panels tile = pairs ? Panels{room, columns_} : Panels{room, kPanel, panel_stride_};
    const Panels sums{room + sums_at_, spaced(columns_)};
    for (Index channel = 0; channel < s_.channels; channel += channels_) {
      const Index channels = std::min(channels_, s_.channels - channel);
      const Index k = channels * s_.taps, steps = kernel_.steps(k);
      patches.gather({group * s_.channels + channel, groups * channels}, tile, term_type(kernel_));
      for (Index g = 0; g < groups; ++g) {
        const RightOperand right = pairs
                                       ? right_operand(kernel_, room + pairs_at_, steps)
                                       : RightOperand{room + g * k * kPanel, kPanel, panel_stride_};
        if (pairs) {
          const Matrix rows{room, columns_, 1, 0, kBFloat16};
          pack_right(kernel_, rows.from(g * k, 0), k, steps, {columns.padded, columns.padded},
                     right);
        }
        kernel_.multiply({.a = left_.from((group + g) * padded_filters_ + filter,
                                          channel * s_.taps / kernel_.terms),
                          .b = right,
                          .start = channel == 0 ? nullptr : sums.data,
                          .start_stride = sums.row_stride,
                          .c = sums.data,
                          .c_stride = sums.row_stride,
                          .rows = round_up(filters, kernel_.row_unit),
                          .columns = columns.padded,
                          .steps = steps});
        if (channel + channels < s_.channels) continue;
        with_narrow_type(y_.dtype, [&]<class T>(T) {
          write<T>(sums, (group + g) * s_.filters + filter, filters, first, count);
        });
      }
    }
  }

  /// Adds the bias to the sums, and stores them in y.
  template <class T>
  void write(const Panels& sums, Index filter, Index filters, Index first, Index count) const {
    const Index spacing = y_.kind == Operand::Kind::Contiguous ? 1 : y_.strides[4];
    const T* const biases = static_cast<const T*>(bias_.data);
    for_each_run(s_, y_, {first, count}, [&](Index column, Index offset, Index length) HWY_ATTR {
      for (Index f = filter; f < filter + filters; ++f) {
        const float bias = biases ? static_cast<float>(biases[f * bias_.strides[0]]) : 0.0F;
        const float* const from = sums.data + (f - filter) * sums.row_stride + column;
        T* const to = static_cast<T*>(y_.data) + offset + f * y_.strides[1];
        if (spacing != 1 || length < kLanes) {
          for (Index i = 0; i < length; ++i) to[i * spacing] = T(from[i] + bias);
          continue;
        }
        // The last vector may overlap the one before it.
        for (Index i = 0; i < length - kLanes; i += kLanes) {
          store(load(from + i) + Floats(bias), to + i);
        }
        store(load(from + length - kLanes) + Floats(bias), to + length - kLanes);
      }
    });
  }

  const ConvolutionShape& s_;
  const Operand &y_, &x_, &weight_, &bias_;
  const BlockKernel& kernel_;
  const Index padded_filters_;
  LeftBuffer left_{};
  // Of a tile. Several groups have all their channels.
  Index groups_, filters_, channels_, columns_;
  Index panel_stride_, pairs_at_, sums_at_;  // In a thread's room, where the patches are first.
};

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
