// Convolutions in float64, which no BlockKernel multiplies.
#pragma once

#include "kernels/op.h"

namespace accrue::detail::kernel::cpu {

/// `op` is Convolution or ConvolutionWeightGrad.
Status convolution_f64(Op op, const Call& call) noexcept;

}  // namespace accrue::detail::kernel::cpu
