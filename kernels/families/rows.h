// Row operations, on contiguous operands of one floating type whose last dimension is the row.
// Statistics are in the wide type.
//
// Softmax         SoftmaxParams
// LogSoftmax
// SoftmaxGrad     in: gradient, result
// LogSoftmaxGrad  in: gradient, result
// LayerNorm       out: y, mean, 1/deviation; in: x, weight?, bias?; LayerNormParams
// LayerNormGrad   out: dx?, dweight?, dbias?; in: gradient, x, mean, 1/deviation, weight?
#pragma once

namespace accrue::detail::kernel {

struct SoftmaxParams {
  bool zero_if_masked = false;  ///< A row that is all -inf gives zeros, not NaN.
};

struct LayerNormParams {
  double epsilon;
};

}  // namespace accrue::detail::kernel
