// The three products of a convolution, without history. Each is a derivative of the other two.
#pragma once

#include "kernels/families/convolution.h"
#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// Here x is always [samples, channels, ...], y is [samples, filters, ...] and the weight is
/// [filters, channels / groups, ...], whichever of them is computed. They have been checked. They
/// may be empty, and have any strides, except that a result x or y is contiguous.
struct Convolver {
  /// y = x * weight + bias, where the bias may be undefined.
  void forward(const Tensor& y, const Tensor& x, const Tensor& weight, const Tensor& bias) const;
  /// x = the gradient of `forward` for a gradient y, plus a bias for each channel.
  void transposed(const Tensor& x, const Tensor& y, const Tensor& weight, const Tensor& bias) const;
  /// weight = the gradient of `forward` for a gradient y, or += if `add`. It may be wide.
  void weight_grad(const Tensor& weight, const Tensor& x, const Tensor& y, bool add) const;

  const char* op;
  std::int64_t groups;
  kernel::ConvolutionParams params;
};

}  // namespace accrue::detail
