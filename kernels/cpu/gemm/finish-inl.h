// Writes staged f32 sums to an output of any layout and precision, rounding each element once.
#if defined(ACCRUE_KERNELS_CPU_GEMM_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_GEMM_FINISH_INL_H
#undef ACCRUE_KERNELS_CPU_GEMM_FINISH_INL_H
#else
#define ACCRUE_KERNELS_CPU_GEMM_FINISH_INL_H
#endif

#include <algorithm>

#include "kernels/cpu/convert-inl.h"
#include "kernels/cpu/gemm/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

using gemm::Product;

/// The longest run of output that is finished at a time.
inline constexpr Index kFinishRun = 256;
/// The floats of working memory that finish() needs.
inline constexpr Index kFinishRoom = (2 + 64) * (kFinishRun + 16);

inline const float* read_row(const Matrix& matrix, Index count, float* buffer) {
  if (matrix.has_float_rows()) return matrix.floats();
  converter(kFloat32, matrix.dtype)(buffer, 1, matrix.data, matrix.column_stride, count);
  return buffer;
}

/// Each row of c is the sum of `depth` rows of `sums`, of the bias, and of what c held.
inline void finish_rows(const Product& p, const Panels& sums, Index depth, float* room) {
  const Index stride = sums.row_stride;
  for (Index column = 0; column < p.n; column += kFinishRun) {
    const Index count = std::min(kFinishRun, p.n - column);
    const float* bias = nullptr;
    for (Index row = 0; row < p.m; ++row) {
      const Matrix c = p.c.from(row, column);
      if (p.has_bias() && (row == 0 || p.bias.row_stride != 0)) {
        bias = read_row(p.bias.from(row, column), count, room + kFinishRun);
      }
      const float* old = p.accumulate ? read_row(c, count, room) : nullptr;
      const float* from = sums.data + row * depth * stride + column;
      float* to = c.has_float_rows() ? c.floats() : room;
      for_each_vector<float>(count, [=](Index i, auto n) HWY_ATTR {
        Floats sum = load(from + i);
        for (Index part = 1; part < depth; ++part) sum = sum + load(from + part * stride + i);
        if (old != nullptr) sum = sum + load(old + i, n);
        if (bias != nullptr) sum = sum + load(bias + i, n);
        store(sum, to + i, n);
      });
      if (to == room) converter(c.dtype, kFloat32)(c.data, c.column_stride, room, 1, count);
    }
  }
}

/// Each column of c is the sum of `depth` columns of `stage`, of the bias, and of what c held.
inline void finish(const Product& p, const Panels& stage, Index depth, float* room) {
  if (depth == 1 && p.c.column_stride <= p.c.row_stride) return finish_rows(p, stage, 1, room);
  constexpr Index kLines = 64;
  static_assert(kPanel <= kLines, "a deep panel is turned in one piece");
  const Matrix by_column{stage.data, 1, stage.row_stride};
  const Panels turned{room + 2 * kFinishRun, kFinishRun + 16};
  for (Index row = 0; row < p.m; row += kFinishRun) {
    const Index rows = std::min(kFinishRun, p.m - row);
    for (Index column = 0; column < p.n; column += kLines) {
      const Index columns = std::min(kLines, p.n - column);
      // The stage is padded to whole vectors, so this can stay on the quick path of pack().
      const Index lines = gemm::round_up(columns * depth, std::min<Index>(kLanes, 4));
      pack(by_column.from(column, row), lines, rows, turned);
      finish_rows(p.block(0, row, rows, column, columns).transposed(), turned, depth, room);
    }
  }
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
