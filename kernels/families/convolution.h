// Convolutions over three dimensions, with ConvolutionParams. One over fewer has sizes of 1 first.
//
// Convolution            out: y; in: x, weight, bias?
// ConvolutionWeightGrad  out: the weight's gradient; in: x, y's gradient
//
// x is [samples, channels, d, h, w], y is [samples, filters, d, h, w] with sizes of its own, and
// the weight is [groups, filters / groups, channels / groups, d, h, w]. Along each dimension,
// position p of y multiplies tap t of the weight by position p * stride + t * dilation - padding of
// x, or by zero if x has no such position. These sums and their terms fit in 32 bits.
//
// No operand is empty. All have one floating type, except that the gradient of a half-precision
// weight may be kFloat32. Convolution's y, weight and bias have any strides, and all other operands
// are contiguous. Arithmetic is that of Gemm.
//
// Both are matrix products with x's patches: a matrix with a row for each channel and tap, and a
// column for each sample and position of y. Only a tile of it exists at a time.
#pragma once

#include "kernels/api.h"

namespace accrue::detail::kernel {

struct ConvolutionParams {
  std::int32_t stride[3] = {1, 1, 1};
  std::int32_t dilation[3] = {1, 1, 1};  ///< A negative one reverses the taps.
  std::int32_t padding[3] = {};          ///< Before the first position. It may be negative.
  bool accumulate = false;               ///< The weight's gradient is added to out[0].
  /// A sample of y has the same bits however many others there are. So has the weight's gradient
  /// for a single sample, wherever that lies.
  bool invariant = false;
};

/// The sizes of a call to either operation.
struct ConvolutionShape {
  ConvolutionShape(const Operand& x, const Operand& y, const Operand& weight,
                   const ConvolutionParams& settings)
      : params(settings),
        samples(x.sizes[0]),
        groups(weight.sizes[0]),
        filters(weight.sizes[1]),
        channels(weight.sizes[2]),
        in{x.sizes[2], x.sizes[3], x.sizes[4]},
        out{y.sizes[2], y.sizes[3], y.sizes[4]},
        kernel{weight.sizes[3], weight.sizes[4], weight.sizes[5]},
        plane(in[0] * in[1] * in[2]),
        positions(out[0] * out[1] * out[2]),
        taps(kernel[0] * kernel[1] * kernel[2]) {}

  static ConvolutionShape of_convolution(const Call& call) {
    return {call.reads[0], call.writes[0], call.reads[1], call.params.as<ConvolutionParams>()};
  }
  static ConvolutionShape of_weight_grad(const Call& call) {
    return {call.reads[0], call.reads[1], call.writes[0], call.params.as<ConvolutionParams>()};
  }

  /// The rows of one group's patches.
  std::int64_t depth() const { return channels * taps; }
  std::int64_t columns() const { return samples * positions; }

  ConvolutionParams params;
  std::int64_t samples, groups;
  std::int64_t filters, channels;  ///< Of one group.
  std::int64_t in[3], out[3], kernel[3];
  std::int64_t plane, positions, taps;  ///< The products of those.
};

}  // namespace accrue::detail::kernel
