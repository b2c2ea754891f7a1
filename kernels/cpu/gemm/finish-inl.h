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

/// c = sums + what c held + the bias.
inline void finish_rows(const Product& p, const Panels& sums, float* room) {
  for (Index column = 0; column < p.n; column += kFinishRun) {
    const Index count = std::min(kFinishRun, p.n - column);
    const float* bias = nullptr;
    for (Index row = 0; row < p.m; ++row) {
      const Matrix c = p.c.from(row, column);
      if (p.has_bias() && (row == 0 || p.bias.row_stride != 0)) {
        bias = read_row(p.bias.from(row, column), count, room + kFinishRun);
      }
      const float* old = p.accumulate ? read_row(c, count, room) : nullptr;
      const float* from = sums.data + row * sums.row_stride + column;
      float* to = c.has_float_rows() ? c.floats() : room;
      for_each_vector<float>(count, [=](Index i, auto n) HWY_ATTR {
        Floats sum = load(from + i);
        if (old != nullptr) sum = sum + load(old + i, n);
        if (bias != nullptr) sum = sum + load(bias + i, n);
        store(sum, to + i, n);
      });
      if (to == room) converter(c.dtype, kFloat32)(c.data, c.column_stride, room, 1, count);
    }
  }
}

/// Makes row r of `to` the sum of the r-th `depth` columns of `stage`, which is padded to whole
/// vectors.
inline void turn(const Panels& stage, Index rows, Index columns, Index depth, const Panels& to) {
#if HWY_TARGET == HWY_SCALAR
  pack({stage.data, 1, stage.row_stride}, columns * depth, rows, to);
#else
  for_each_vector<float>(rows, [=](Index row, auto count) HWY_ATTR {
    const float* const from = stage.data + row * stage.row_stride;
    float* line = to.data + row;
    Floats sum;
    for (Index first = 0; first < columns * depth; first += 4) {
      Floats::Raw parts[4];
      transpose_quads(from + first, stage.row_stride, count, parts);
      ACCRUE_UNROLL
      for (Index i = 0; i < 4; ++i) {
        sum = ((first + i) & (depth - 1)) == 0 ? Floats(parts[i]) : sum + Floats(parts[i]);
        if (((first + i + 1) & (depth - 1)) != 0) continue;
        store(sum, line);
        line += to.row_stride;
      }
    }
  });
#endif
}

/// Each column of c is the sum of `depth` columns of `stage`, of the bias, and of what c held.
inline void finish(const Product& p, const Panels& stage, Index depth, float* room) {
  if (depth == 1 && p.c.column_stride <= p.c.row_stride) return finish_rows(p, stage, room);
  constexpr Index kLines = 64;
  static_assert(kPanel <= kLines, "a deep panel is turned in one piece");
  const Panels turned{room + 2 * kFinishRun, kFinishRun + 16};
  for (Index row = 0; row < p.m; row += kFinishRun) {
    const Index rows = std::min(kFinishRun, p.m - row);
    for (Index column = 0; column < p.n; column += kLines) {
      const Index columns = std::min(kLines, p.n - column);
      turn({stage.data + row * stage.row_stride + column, stage.row_stride}, rows, columns, depth,
           turned);
      finish_rows(p.block(0, row, rows, column, columns).transposed(), turned, room);
    }
  }
}

/// c = sums.
inline void write_sums(const Matrix& c, Index rows, Index columns, const Panels& sums,
                       float* room) {
  finish({.c = c, .m = rows, .n = columns}, sums, 1, room);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
