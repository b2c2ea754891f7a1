// Lists of n floating tensors, in one call. Tensors at one position have equal sizes and any
// layouts; types may vary along the list, and tensors may be empty. Written tensors do not overlap
// each other. Arithmetic is in the wide type of the written tensor.
//
// Accumulate     out[i] += scale * in[i], in any pair of types: AccumulateParams. The last write,
//                out[n]?, is one kBool: set if a stored sum is not finite, and never cleared.
// Scale          out[i] *= in[0], a constant or one floating element. The last write, out[n]?, is
//                one kBool: set if a product is not finite in the wide type, and never cleared.
// ListNorm       out[0], one element = the p-norm of all of `in` together: ListNormParams. Partial
//                sums are combined in f64.
// NonFinite      out[0], one kBool = whether any element of `in` is NaN or infinite
// KahanAdd       out[0] += in[0], where out[1] carries what was lost; all have one type
// StochasticAdd  out[0] += in[0] in half precision, rounding to either neighbour with a chance that
//                falls with its distance: the RandomTicket of generators.h
#pragma once

namespace accrue::detail::kernel {

struct AccumulateParams {
  double scale = 1;
};

struct ListNormParams {
  double p = 2;  ///< Positive, and may be infinite.
};

}  // namespace accrue::detail::kernel
