// Op::ConvolutionWeightGrad: sums[row, filter] = patches[row, column] @ dy[column, filter], for
// each group. That is the gradient's transpose, but it is dy that must be transposed and not the
// patches, which are larger.
//
// Threads take blocks of the gradient. If it has few, the columns are cut into parts too, whose
// sums are added in order. The parts depend only on the sizes, and so do the bits.
#include "kernels/cpu/convolution/patches-inl.h"
#include "kernels/cpu/gemm/finish-inl.h"
#include "kernels/cpu/tasks.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

class WeightGrad {
 public:
  explicit WeightGrad(const Call& call)
      : s_(ConvolutionShape::of_weight_grad(call)),
        out_(call.writes[0]),
        x_(call.reads[0]),
        dy_(call.reads[1]),
        kernel_(kernel_for(s_, x_.dtype)) {
    const Index most = std::max<Index>(kRows / s_.taps, 1);
    channels_ =
        std::min(round_up(gemm::even_block(s_.channels, most), most >= 8 ? 8 : 1), s_.channels);
    groups_ = std::clamp<Index>(kGroupRows / s_.depth(), 1, s_.groups);
    if (channels_ < s_.channels) groups_ = 1;
    filters_ = std::min(s_.filters, kWFilters);
    blocks_ = ceil_div(s_.groups, groups_) * ceil_div(s_.channels, channels_) *
              ceil_div(s_.filters, filters_);

    // A part must have enough columns to repay storing its sums.
    const Index least = kPartColumns * std::min<Index>(blocks_, 4);
    parts_ = std::clamp<Index>(s_.columns() / least, 1, ceil_div(kTasks, blocks_));
    part_columns_ = round_up(ceil_div(s_.columns(), parts_), kUnit);
    parts_ = ceil_div(s_.columns(), part_columns_);
    columns_ = round_up(gemm::even_block(part_columns_, kColumns * kernel_.terms), kUnit);

    const Index padded_filters = round_up(filters_, gemm::kColumnUnit);
    rows_ = round_up(channels_ * s_.taps, kernel_.row_unit);
    pitch_ = spaced(columns_ / kernel_.terms);
    sum_pitch_ = spaced(padded_filters);
    block_words_ = groups_ * rows_ * sum_pitch_;
    dy_at_ = groups_ * rows_ * pitch_;
    right_at_ = dy_at_ + filters_ * pitch_;
    sums_at_ = right_at_ + right_size(kernel_, kernel_.steps(columns_), padded_filters);
  }

  Status run() const {
    const Scratch<float> shared(parts_ > 1 ? blocks_ * parts_ * block_words_ : 0);
    if (!shared) return shared.failure();
    const Index work = groups_ * (rows_ + 8) * (filters_ + 8) * part_columns_ / 32;
    const Status status = parallel_for_with_room<Word>(
        blocks_ * parts_, items_per_tile(2 * work), sums_at_ + block_words_ + kFinishRoom,
        [&](Index begin, Index end, Word* room) HWY_ATTR {
          const gemm::KernelScope scope(kernel_);
          for (Index task = begin; task < end; ++task) {
            const Block block = block_at(task % blocks_);
            float* const sums = parts_ > 1 ? shared.data() + task * block_words_ : room + sums_at_;
            sum_part(block, task / blocks_, sums, room);
            if (parts_ == 1) write(block, sums, sums + block_words_);
          }
        });
    if (parts_ == 1 || status.code != Status::Ok) return status;
    return parallel_for_with_room<float>(blocks_, items_per_tile(parts_ * block_words_ / 4),
                                         kFinishRoom,
                                         [&](Index begin, Index end, float* room) HWY_ATTR {
                                           for (Index i = begin; i < end; ++i) {
                                             float* const sums = shared.data() + i * block_words_;
                                             add_parts(block_at(i), sums);
                                             write(block_at(i), sums, room);
                                           }
                                         });
  }

 private:
  static constexpr Index kUnit = 32;  // Of columns: whole steps, for every kernel.
  static constexpr Index kRows = 288;
  static constexpr Index kGroupRows = 72;
  static constexpr Index kWFilters = 256;
  static constexpr Index kColumns = 256;
  static constexpr Index kPartColumns = 384;
  static constexpr Index kTasks = 32;
  static constexpr Index kFewFilters = 8;  // They would leave most lanes of a BlockKernel idle.

  /// Several groups have all their channels.
  struct Block {
    Index group, groups;
    Index channel, channels;
    Index filter, filters;
  };

  Block block_at(Index index) const {
    const Index down = ceil_div(s_.channels, channels_), across = ceil_div(s_.filters, filters_);
    const Index channel = index % down * channels_, filter = index / down % across * filters_;
    const Index group = index / down / across * groups_;
    return {group,   std::min(groups_, s_.groups - group),
            channel, std::min(channels_, s_.channels - channel),
            filter,  std::min(filters_, s_.filters - filter)};
  }

  void sum_part(const Block& block, Index part, float* sums, Word* room) const {
    const ScalarType type = term_type(kernel_);
    const Index begin = part * part_columns_, end = std::min(begin + part_columns_, s_.columns());
    const Index rows = block.channels * s_.taps;
    const Padded filters{block.filters, round_up(block.filters, gemm::kColumnUnit)};
    for (Index first = begin; first < end; first += columns_) {
      const Index count = std::min(columns_, end - first), steps = kernel_.steps(count);
      const Patches patches(s_, x_, first, {count, round_up(count, kUnit)});
      patches.gather(block.group * s_.channels + block.channel, block.groups * block.channels,
                     {room, pitch_ * kernel_.terms}, type);
      for (Index g = 0; g < block.groups; ++g) {
        const LeftBuffer left{room + g * rows * pitch_, pitch_};
        float* const own = sums + g * rows_ * sum_pitch_;
        const Matrix dy = rows_of_dy((block.group + g) * s_.filters + block.filter, block.filters,
                                     first, count, room + dy_at_);
        if (s_.filters <= kFewFilters) {
          if (first == begin) std::fill_n(own, rows * sum_pitch_, 0.0F);
          add_dot_products(left, rows, dy, count, own);
          continue;
        }
        const RightOperand right = right_operand(kernel_, room + right_at_, steps);
        pack_right(kernel_, dy.transposed(), count, steps, filters, right);
        kernel_.multiply({.a = left,
                          .b = right,
                          .start = first == begin ? nullptr : own,
                          .start_stride = sum_pitch_,
                          .c = own,
                          .c_stride = sum_pitch_,
                          .rows = round_up(rows, kernel_.row_unit),
                          .columns = filters.padded,
                          .steps = steps,
                          .adds_last = true});
      }
    }
  }

  /// Some columns of some filters in the kernel's type: where they lie, or else copied to `buffer`.
  Matrix rows_of_dy(Index filter, Index filters, Index first, Index count, Word* buffer) const {
    const ScalarType type = term_type(kernel_);
    const Matrix all{dy_.data, s_.positions, 1, 0, dy_.dtype};
    const Converter convert = converter(type, dy_.dtype);
    Matrix rows{buffer, pitch_ * kernel_.terms, 1, 0, type};
    for_each_run(s_, dy_, first, count, [&](Index column, Index offset, Index length) {
      if (length == count && dy_.dtype == type) {
        rows = all.from(filter, offset);
        return;
      }
      for (Index f = 0; f < filters; ++f) {
        convert(rows.from(f, column).data, 1, all.from(filter + f, offset).data, 1, length);
      }
    });
    return rows;
  }

  void add_dot_products(const LeftBuffer& patches, Index rows, const Matrix& dy, Index count,
                        float* sums) const {
    for (Index f = 0; f < s_.filters; ++f) {
      const float* const slopes = dy.from(f, 0).floats();
      for (Index row = 0; row < rows; ++row) {
        const float* const values = patches.data + row * patches.stride;
        Floats sum;
        for_each_vector<float>(count, [&](Index i, auto lanes) HWY_ATTR {
          sum = fma(load(values + i), load(slopes + i, lanes), sum);
        });
        sums[row * sum_pitch_ + f] += sum_of_lanes(sum);
      }
    }
  }

  /// Adds the sums of the later parts to those of the first.
  void add_parts(const Block& block, float* sums) const {
    for (Index g = 0; g < block.groups; ++g) {
      for (Index row = 0; row < block.channels * s_.taps; ++row) {
        float* const line = sums + (g * rows_ + row) * sum_pitch_;
        for (Index f = 0; f < block.filters; f += kLanes) {
          Floats sum = load(line + f);
          for (Index part = 1; part < parts_; ++part) {
            sum = sum + load(line + part * blocks_ * block_words_ + f);
          }
          store(sum, line + f);
        }
      }
    }
  }

  void write(const Block& block, float* sums, float* room) const {
    const Matrix transposed{out_.data, 1, s_.depth(), s_.filters * s_.depth(), out_.dtype};
    for (Index g = 0; g < block.groups; ++g) {
      finish({.c = transposed.from(block.channel * s_.taps, block.filter, block.group + g),
              .m = block.channels * s_.taps,
              .n = block.filters,
              .accumulate = s_.params.accumulate},
             {sums + g * rows_ * sum_pitch_, sum_pitch_}, 1, room);
    }
  }

  const ConvolutionShape s_;
  const Operand &out_, &x_, &dy_;
  const BlockKernel& kernel_;
  Index groups_, channels_, filters_;  // Of a block.
  Index blocks_, parts_, part_columns_;
  Index columns_;                         // Of a tile of patches.
  Index rows_, sum_pitch_, block_words_;  // A group's rows of sums, with padding; a row; them all.
  Index pitch_, dy_at_, right_at_, sums_at_;  // In a thread's room, where the patches are first.
};

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
