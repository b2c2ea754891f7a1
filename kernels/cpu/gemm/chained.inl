// Products on a BlockKernel, in which each element is one chain of additions along k.
//
// The chain starts from what C held, or from the bias. Its bits therefore depend on no size,
// layout, block or thread count, and adding several products to C one after another gives the same
// bits as adding one product of them all, if each has a multiple of the kernel's k_unit.
#include "kernels/cpu/gemm/finish-inl.h"
#include "kernels/cpu/gemm/operands-inl.h"
#include "kernels/cpu/gemm/split.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

using gemm::kColumnUnit;

bool lies_as_left_operand(const BlockKernel& kernel, const Matrix& a) {
  return a.column_stride == 1 && (kernel.terms == 2 || a.dtype == kFloat32);
}

/// A rough count of cycles for `rows` by `columns` of the output.
double chained_cost(const BlockKernel& kernel, const Product& p, Index rows, Index columns) {
  const auto m = static_cast<double>(round_up(rows, kernel.row_unit));
  const auto n = static_cast<double>(round_up(columns, kColumnUnit));
  const auto k = static_cast<double>(p.k) / static_cast<double>(kernel.terms);
  const auto moving = [](const Matrix& each) {
    return each.column_stride == 1 ? 0.15 : each.row_stride == 1 ? 0.4 : 2;
  };
  const double left = lies_as_left_operand(kernel, p.a) ? 0.05 : moving(p.a) + 0.1;
  const double out = p.c.column_stride == 1 ? 0.05 : moving(p.c) * (p.accumulate ? 3 : 1.5);
  // A tile that is one vector wide waits for its loads.
  return m * std::max(n, 28.0) * k / static_cast<double>(2 * kLanes) + m * k * left +
         k * n * moving(p.b) + m * n * out;
}

class ChainedProduct {
 public:
  /// Chooses the blocks for products like `p`, or smaller.
  ChainedProduct(const BlockKernel& kernel, const Product& p) : kernel_(kernel) {
    const Index steps = kernel.steps(p.k);
    const Index columns = round_up(p.n, right_unit(kernel));
    // A narrow B stays in the cache whole, and A, which may be a weight, is then read in order.
    Index most = columns <= 64 ? kRightWords / columns : kernel.max_steps;
    // With few rows in A it is B that comes from memory, and so is read some whole rows at a time.
    if (p.m <= 2 * kStrip && p.b.column_stride == 1 && columns > 64) most = 32;
    steps_ = round_up(gemm::even_block(steps, most), kernel.step_unit);
    columns_ = round_up(gemm::even_block(columns, std::min(kRightWords / steps_, kMostColumns)),
                        right_unit(kernel));
    // Waiting sums limit the rows for which B is packed. Two blocks of B take less room than they.
    right_blocks_ = steps <= 2 * steps_ ? ceil_div(steps, steps_) : 1;
    const bool is_deep = steps > right_blocks_ * steps_;

    // AMX reads 32 rows together, which would share a cache set or straddle cache lines.
    const auto stride = p.a.row_stride * static_cast<Index>(elementSize(p.a.dtype));
    const bool is_awkward =
        stride % 2048 == 0 || (reinterpret_cast<std::uintptr_t>(p.a.data) | stride) % 64 != 0;
    packs_a_ = !lies_as_left_operand(kernel, p.a) || (is_awkward && columns > 128);
    keeps_a_ = !lies_as_left_operand(kernel, p.a) && steps * 8 * kStrip <= kLeftWords;

    rows_ = p.m;
    if (is_deep) rows_ = kStageWords / columns_;
    if (keeps_a_) rows_ = std::min(rows_, columns > columns_ ? kLeftWords / steps : 8 * kStrip);
    rows_ = round_up(gemm::even_block(p.m, rows_), kStrip);
    stage_rows_ = is_deep ? rows_ : kStrip;
    left_rows_ = keeps_a_ ? rows_ : kStrip;
    left_blocks_ = keeps_a_ ? ceil_div(steps, steps_) : 1;
  }

  /// In words.
  Index room() const {
    return left_blocks_ * left_words() + right_blocks_ * right_words() +
           (stage_rows_ + 1) * spaced(columns_) + kFinishRoom;
  }

  void run(const Product& p, Word* room) const {
    for (Index row = 0; row < p.m; row += rows_) {
      for (Index column = 0; column < p.n; column += columns_) {
        sum_block(
            p.block(0, row, std::min(rows_, p.m - row), column, std::min(columns_, p.n - column)),
            column == 0, room);
      }
    }
  }

 private:
  static constexpr Index kStrip = 32;
  static constexpr Index kMostColumns = 1024;
  static constexpr Index kRightWords = 80 << 10;  // stays in L2 while the strips of A pass over it
  static constexpr Index kStageWords = 192 << 10;
  static constexpr Index kLeftWords = 1 << 20;

  Index left_words() const { return left_rows_ * spaced(steps_); }
  Index right_words() const { return spaced(steps_ * columns_); }

  void sum_block(const Product& p, bool is_first, Word* room) const {
    const Index k_block = steps_ * kernel_.terms;
    Word* const rights = room + left_blocks_ * left_words();
    const auto left = [&](Index first) {
      return LeftBuffer{room + first / k_block % left_blocks_ * left_words(), spaced(steps_)};
    };
    const auto right = [&](Index first) {
      return right_operand(kernel_, rights + first / k_block % right_blocks_ * right_words(),
                           steps_);
    };
    const Panels bias{rights + right_blocks_ * right_words(), 0};
    const Panels stage{bias.data + spaced(columns_), spaced(columns_)};
    const Padded columns{p.n, round_up(p.n, kColumnUnit)};
    if (p.has_bias() && p.bias.row_stride == 0) pack(p.bias, 1, p.n, bias);

    for (Index begin = 0; begin < p.k; begin += right_blocks_ * k_block) {
      const Index end = std::min(p.k, begin + right_blocks_ * k_block);
      for (Index first = begin; first < end; first += k_block) {
        const Index k = std::min(k_block, end - first);
        if (keeps_a_ && is_first) {
          pack_left(kernel_, p.a.from(0, first), {p.m, round_up(p.m, kernel_.row_unit)}, k,
                    kernel_.steps(k), left(first));
        }
        pack_right(kernel_, p.b.from(first, 0), k, kernel_.steps(k), columns, right(first));
      }
      for (Index row = 0; row < p.m; row += kStrip) {
        const Product strip = p.block(0, row, std::min(kStrip, p.m - row), 0, p.n);
        const Padded rows{strip.m, round_up(strip.m, kernel_.row_unit)};
        const Panels sums{stage.data + row % stage_rows_ * stage.row_stride, stage.row_stride};
        for (Index first = begin; first < end; first += k_block) {
          const Index k = std::min(k_block, end - first);
          const Matrix a = strip.a.from(0, first);
          gemm::Block block{
              .a = keeps_a_ ? left(first).from(row, 0) : left_strip(a, rows, k, left(first)),
              .b = right(first),
              .rows = rows.padded,
              .columns = columns.padded,
              .steps = kernel_.steps(k)};
          block.fetches = block.a.data == a.data;
          sum_strip(strip, block, first == 0, first + k == p.k, sums, bias.data,
                    stage.data + stage_rows_ * stage.row_stride);
        }
      }
    }
  }

  LeftOperand left_strip(const Matrix& a, Padded rows, Index k, const LeftBuffer& buffer) const {
    if (!packs_a_ && rows.size == rows.padded && k % kernel_.k_unit() == 0) {
      return {static_cast<const std::byte*>(a.data),
              a.row_stride * static_cast<Index>(elementSize(a.dtype))};
    }
    pack_left(kernel_, a, rows, k, kernel_.steps(k), buffer);
    return buffer;
  }

  /// Runs one block of k. The sums wait in C if the kernel can use it as it lies, or else in
  /// `stage`.
  void sum_strip(const Product& p, gemm::Block& block, bool is_first, bool is_last,
                 const Panels& stage, const float* bias, float* room) const {
    const bool fits = p.m == block.rows && p.n == block.columns && p.c.column_stride == 1;
    const bool in_place = fits && p.c.dtype == kFloat32;
    const Panels sums = in_place ? Panels{p.c.floats(), p.c.row_stride} : stage;
    block.start = sums.data;
    block.start_stride = sums.row_stride;
    if (is_first && p.accumulate) {
      if (!in_place) pack(p.c, p.m, p.n, sums);
    } else if (is_first && p.has_bias() && p.bias.row_stride != 0) {
      pack(p.bias, p.m, p.n, sums);
    } else if (is_first) {
      block.start = p.has_bias() ? bias : nullptr;
      block.start_stride = 0;
    }

    block.narrows = is_last && fits && !in_place && kernel_.terms == 2;
    block.c = block.narrows ? p.c.data : sums.data;
    block.c_stride = block.narrows ? p.c.row_stride : sums.row_stride;
    kernel_.multiply(block);
    if (is_last && !in_place && !block.narrows) write_sums(p.c, p.m, p.n, stage, room);
  }

  const BlockKernel& kernel_;
  Index rows_, columns_, steps_;      // Of a block.
  bool packs_a_;                      // Even where a strip needs no padding.
  bool keeps_a_;                      // A is packed once, for all the blocks of columns.
  Index left_blocks_, right_blocks_;  // The blocks of k that are held packed at once.
  Index stage_rows_, left_rows_;
};

bool can_chain(const Product& p) {
  return p.k > 0 && p.alpha == 1 && !(p.has_bias() && p.accumulate);
}

Status multiply_chained(const BlockKernel& kernel, Product p) {
  const Product other = p.transposed();
  if (chained_cost(kernel, other, other.m, other.n) < chained_cost(kernel, p, p.m, p.n)) p = other;
  const gemm::Split split(p, 32, right_unit(kernel), [&](Index rows, Index columns) {
    return chained_cost(kernel, p, rows, columns);
  });
  const ChainedProduct chained(kernel, split.largest_block(p));
  return split.run(p, chained.room(), [&](const Product& block, Word* room) HWY_ATTR {
    const gemm::KernelScope scope(kernel);
    chained.run(block, room);
  });
}

}  // namespace
}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
