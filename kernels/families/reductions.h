// Reductions of in[0], of any layout and type, in Call::compute. Outputs have any layout and type
// and in[0]'s rank, with size 1 on each reduced dimension. Error grows slowly with length.
//
// Sum       out[0] = (accumulate ? out[0] : 0) + sum / divisor: SumParams
// Norm      the square root of the sum of squares: SumParams, of which it reads `invariant`
// Max       out[0]? the value, and out[1]? (kInt64) its first row-major position among the reduced
//           dimensions, which are not empty. NaN is the greatest.
// All, Any  1 or 0: whether every element, or any, is nonzero
#pragma once

namespace accrue::detail::kernel {

struct SumParams {
  double divisor = 1;  ///< Not used in kInt64.
  bool accumulate = false;
  /// For a contiguous input whose last dimensions are the reduced ones: an output has the same bits
  /// however many others there are.
  bool invariant = false;
};

}  // namespace accrue::detail::kernel
