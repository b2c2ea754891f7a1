// Row operations, on contiguous operands of one floating type whose last dimension is the row.
// Statistics are in the wide type.
//
// Softmax         SoftmaxParams
// LogSoftmax
// SoftmaxGrad     in: gradient, result
// LogSoftmaxGrad  in: gradient, result
//
// LayerNorm       out: y, mean?, 1/deviation; in: x, weight?, bias?; LayerNormParams
// LayerNormGrad   out: dx?, dweight?, dbias?; in: gradient, x, mean?, 1/deviation, weight?
//   Without a mean the rows are not centred, which gives RMS norm. The weight, the bias and their
//   gradients may each be of the wide type instead.
//
// PickLogSoftmax      out: result [rows], statistics [rows, 3]; in: logits, labels; LabelParams
// PickLogSoftmaxGrad  out: dlogits; in: logits, labels, statistics, the result's gradient
//   result[i] = log_softmax(logits[i])[labels[i]], in the wide type. The logits may hold only some
//   of the classes: calls then take them in order, each going on from the last one's statistics,
//   and the last gives the result. The labels are kInt64, and one that is out of range gives
//   Status::BadIndex. They and the result's gradient, which is wide, may have any stride. dlogits
//   has any floating type, and may be the logits' very elements.
//
// Rotary          out: y; in: x, cos, sin; RotaryParams
//   With x = (a, b) in halves, y = (a cos - b sin, b cos + a sin). Only along a row must elements
//   be neighbours. cos and sin are wide, have rows half as long, and broadcast otherwise.
#pragma once

#include <cstdint>

#include "kernels/op.h"

namespace accrue::detail::kernel {

inline std::int64_t row_length(const Operand& operand) {
  return operand.rank == 0 ? 1 : operand.sizes[operand.rank - 1];
}

struct SoftmaxParams {
  bool zero_if_masked = false;  ///< A row that is all -inf gives zeros, not NaN.
};

struct LayerNormParams {
  double epsilon;
};

struct LabelParams {
  std::int64_t classes;
  std::int64_t skip;             ///< A row with this label gives 0, and has a gradient of zeros.
  std::int64_t first_class = 0;  ///< That of the logits' first column.
  bool invariant = false;        ///< For the products of head.h, as in GemmParams.
};

/// A row of PickLogSoftmax's statistics, over the classes so far.
template <class T>
struct LabelStatistics {
  T peak;
  T sum;  ///< Of exp(logit - peak).
  T picked;
};

struct RotaryParams {
  bool inverse = false;  ///< Turns the other way, which is also the gradient.
};

}  // namespace accrue::detail::kernel
