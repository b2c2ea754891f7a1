// How threads share the sums of a weight's gradient.
//
// They take blocks of the gradient. If it has few, the columns of the patches are cut into parts
// too, whose sums are added in order. The parts depend only on the sizes, and so do the bits.
#if defined(ACCRUE_KERNELS_CPU_CONVOLUTION_WEIGHT_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_CONVOLUTION_WEIGHT_SUMS_INL_H
#undef ACCRUE_KERNELS_CPU_CONVOLUTION_WEIGHT_SUMS_INL_H
#else
#define ACCRUE_KERNELS_CPU_CONVOLUTION_WEIGHT_SUMS_INL_H
#endif

#include "kernels/cpu/convolution/patches-inl.h"
#include "kernels/cpu/gemm/finish-inl.h"
#include "kernels/cpu/tasks.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

/// What one task sums. Several groups have all their channels.
struct WeightTask {
  Range groups, channels, filters, columns;
  /// A row for each channel and tap, and a column for each filter. `panel_stride` leads to the
  /// next group.
  Panels sums;
};

class WeightSums {
 public:
  static constexpr Index kColumnUnit = 32;  ///< Whole steps, for every BlockKernel.

  /// The sizes of a block. Its rows get room up to a multiple of `row_unit`.
  struct Sizes {
    Index groups, channels, filters, row_unit;
  };

  /// `columns` may count something other than positions, as long as the tasks agree.
  WeightSums(const ConvolutionShape& shape, const Sizes& block, Index columns)
      : s_(shape),
        block_(block),
        columns_(columns),
        blocks_(ceil_div(s_.groups, block.groups) * ceil_div(s_.channels, block.channels) *
                ceil_div(s_.filters, block.filters)),
        pitch_(spaced(block.filters)),
        group_words_(round_up(block.channels * s_.taps, block.row_unit) * pitch_),
        block_words_(block.groups * group_words_) {
    // A part must have enough positions to repay storing its sums.
    const Index least = kPartPositions * std::min<Index>(blocks_, 4);
    const Index wanted = std::clamp<Index>(s_.columns() / least, 1, ceil_div(kTasks, blocks_));
    part_columns_ = round_up(ceil_div(columns, wanted), kColumnUnit);
    parts_ = ceil_div(columns, part_columns_);
  }

  /// The columns in each of the fewest equal tiles, of about `most`, that cover a part.
  Index tile_columns(Index most) const {
    return round_up(gemm::even_block(part_columns_, most), kColumnUnit);
  }

  /// Calls sum(task, room) for every task, with that many words of room, and writes the gradient.
  template <class Sum>
  Status run(const Operand& out, Index room_words, const Sum& sum) const {
    const Scratch<float> shared(parts_ > 1 ? blocks_ * parts_ * block_words_ : 0);
    if (!shared) return shared.failure();
    const Status status = parallel_for_with_room<Word>(
        blocks_ * parts_, items_per_tile(block_words_ * s_.columns() / parts_ / 16),
        block_words_ + std::max(room_words, kFinishRoom),
        [&](Index begin, Index end, Word* room) HWY_ATTR {
          for (Index i = begin; i < end; ++i) {
            const WeightTask task =
                task_at(i, parts_ > 1 ? shared.data() + i * block_words_ : room);
            sum(task, room + block_words_);
            if (parts_ == 1) write(out, task, room + block_words_);
          }
        });
    if (parts_ == 1 || status.code != Status::Ok) return status;
    return parallel_for_with_room<float>(
        blocks_, items_per_tile(parts_ * block_words_ / 4), kFinishRoom,
        [&](Index begin, Index end, float* room) HWY_ATTR {
          for (Index i = begin; i < end; ++i) {
            const WeightTask task = task_at(i, shared.data() + i * block_words_);
            add_later_parts(task);
            write(out, task, room);
          }
        });
  }

 private:
  static constexpr Index kPartPositions = 384;
  static constexpr Index kTasks = 32;

  WeightTask task_at(Index i, float* sums) const {
    const Index down = ceil_div(s_.channels, block_.channels);
    const Index across = ceil_div(s_.filters, block_.filters);
    return {range_of(i % blocks_ / down / across, block_.groups, s_.groups),
            range_of(i % down, block_.channels, s_.channels),
            range_of(i / down % across, block_.filters, s_.filters),
            range_of(i / blocks_, part_columns_, columns_),
            {sums, pitch_, group_words_}};
  }

  void add_later_parts(const WeightTask& task) const {
    for (Index g = 0; g < task.groups.count; ++g) {
      for (Index row = 0; row < task.channels.count * s_.taps; ++row) {
        float* const line = task.sums.data + g * group_words_ + row * pitch_;
        for (Index f = 0; f < task.filters.count; f += kLanes) {
          Floats sum = load(line + f);
          for (Index part = 1; part < parts_; ++part) {
            sum = sum + load(line + part * blocks_ * block_words_ + f);
          }
          store(sum, line + f);
        }
      }
    }
  }

  void write(const Operand& out, const WeightTask& task, float* room) const {
    const Matrix transposed{out.data, 1, s_.depth(), s_.filters * s_.depth(), out.dtype};
    for (Index g = 0; g < task.groups.count; ++g) {
      finish({.c = transposed.from(task.channels.first * s_.taps, task.filters.first,
                                   task.groups.first + g),
              .m = task.channels.count * s_.taps,
              .n = task.filters.count,
              .accumulate = s_.params.accumulate},
             {task.sums.data + g * group_words_, pitch_}, 1, room);
    }
  }

  const ConvolutionShape& s_;
  const Sizes block_;
  const Index columns_, blocks_;
  const Index pitch_, group_words_, block_words_;
  Index part_columns_, parts_;
};

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
