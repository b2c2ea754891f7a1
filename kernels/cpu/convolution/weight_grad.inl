// Op::ConvolutionWeightGrad: sums[row, filter] = patches[row, column] @ dy[column, filter], for
// each group. That is the gradient's transpose, but it is dy that must be transposed and not the
// patches, which are larger.
#include "kernels/cpu/convolution/patches-inl.h"
#include "kernels/cpu/convolution/weight_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

class WeightGrad {
 public:
  WeightGrad(const Call& call, const ConvolutionShape& shape)
      : s_(shape),
        out_(call.writes[0]),
        x_(call.reads[0]),
        dy_(call.reads[1]),
        kernel_(kernel_for(s_, x_.dtype)),
        block_(block_sizes()),
        sums_(s_, block_, s_.columns()),
        columns_(sums_.tile_columns(kColumns * kernel_.terms)),
        pitch_(spaced(columns_ / kernel_.terms)),
        dy_at_(block_.groups * round_up(block_.channels * s_.taps, kernel_.row_unit) * pitch_),
        right_at_(dy_at_ + block_.filters * pitch_) {}

  Status run() const {
    const Index right_words =
        right_size(kernel_, kernel_.steps(columns_), round_up(block_.filters, gemm::kColumnUnit));
    return sums_.run(out_, right_at_ + right_words,
                     [this](const WeightTask& task, Word* room) HWY_ATTR { sum(task, room); });
  }

 private:
  static constexpr Index kRows = 288;
  static constexpr Index kGroupRows = 27;
  static constexpr Index kFilters = 256;
  static constexpr Index kColumns = 256;
  static constexpr Index kFewFilters = 8;  // They would leave most lanes of a BlockKernel idle.

  WeightSums::Sizes block_sizes() const {
    const Index channels = channels_in_block(s_, kRows, 1);
    return {channels < s_.channels ? 1 : std::clamp<Index>(kGroupRows / s_.depth(), 1, s_.groups),
            channels, std::min(s_.filters, kFilters), kernel_.row_unit};
  }

  void sum(const WeightTask& task, Word* room) const {
    const gemm::KernelScope scope(kernel_);
    const Index rows = task.channels.count * s_.taps, sum_pitch = task.sums.row_stride;
    const Padded filters{task.filters.count, round_up(task.filters.count, gemm::kColumnUnit)};
    for (Index done = 0; done < task.columns.count; done += columns_) {
      const Range columns{task.columns.first + done, std::min(columns_, task.columns.count - done)};
      const Index steps = kernel_.steps(columns.count);
      const Patches patches(s_, x_, columns, WeightSums::kColumnUnit);
      patches.gather({task.groups.first * s_.channels + task.channels.first,
                      task.groups.count * task.channels.count},
                     {room, pitch_ * kernel_.terms}, term_type(kernel_));
      for (Index g = 0; g < task.groups.count; ++g) {
        const LeftBuffer left{room + g * rows * pitch_, pitch_};
        float* const sums = task.sums.data + g * task.sums.panel_stride;
        const Index filter = (task.groups.first + g) * s_.filters + task.filters.first;
        const Matrix dy = rows_of_dy({filter, filters.size}, columns, room + dy_at_);
        if (s_.filters <= kFewFilters) {
          if (done == 0) std::fill_n(sums, rows * sum_pitch, 0.0F);
          add_dot_products(left, rows, dy, columns.count, {sums, sum_pitch});
          continue;
        }
        const RightOperand right = right_operand(kernel_, room + right_at_, steps);
        pack_right(kernel_, dy.transposed(), columns.count, steps, filters, right);
        kernel_.multiply({.a = left,
                          .b = right,
                          .start = done == 0 ? nullptr : sums,
                          .start_stride = sum_pitch,
                          .c = sums,
                          .c_stride = sum_pitch,
                          .rows = round_up(rows, kernel_.row_unit),
                          .columns = filters.padded,
                          .steps = steps,
                          .adds_last = true});
      }
    }
  }

  /// A part of dy in the kernel's type: where it lies, or else copied to `buffer`.
  Matrix rows_of_dy(Range filters, Range columns, Word* buffer) const {
    const ScalarType type = term_type(kernel_);
    const Matrix all{dy_.data, s_.positions, 1, 0, dy_.dtype};
    const Converter convert = converter(type, dy_.dtype);
    Matrix rows{buffer, pitch_ * kernel_.terms, 1, 0, type};
    for_each_run(s_, dy_, columns, [&](Index column, Index offset, Index length) {
      if (length == columns.count && dy_.dtype == type) {
        rows = all.from(filters.first, offset);
        return;
      }
      for (Index f = 0; f < filters.count; ++f) {
        convert(rows.from(f, column).data, 1, all.from(filters.first + f, offset).data, 1, length);
      }
    });
    return rows;
  }

  void add_dot_products(const LeftBuffer& patches, Index rows, const Matrix& dy, Index count,
                        const Panels& sums) const {
    for (Index f = 0; f < s_.filters; ++f) {
      const float* const slopes = dy.from(f, 0).floats();
      for (Index row = 0; row < rows; ++row) {
        const float* const values = patches.data + row * patches.stride;
        Floats sum;
        for_each_vector<float>(count, [&](Index i, auto lanes) HWY_ATTR {
          sum = fma(load(values + i), load(slopes + i, lanes), sum);
        });
        sums.data[row * sums.row_stride + f] += sum_of_lanes(sum);
      }
    }
  }

  const ConvolutionShape& s_;
  const Operand &out_, &x_, &dy_;
  const BlockKernel& kernel_;
  const WeightSums::Sizes block_;
  const WeightSums sums_;
  const Index columns_, pitch_;   // Of a tile of patches.
  const Index dy_at_, right_at_;  // In a thread's room, where the patches are first.
};

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
