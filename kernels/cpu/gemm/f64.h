// Products in f64, which Eigen computes.
#pragma once

#include "kernels/cpu/gemm/product.h"

namespace accrue::detail::kernel::cpu::gemm {

/// Uses the build of Eigen for the instruction set whose vectors hold `float_lanes` floats.
Status multiply_f64(const Product& product, Index float_lanes, bool invariant) noexcept;

}  // namespace accrue::detail::kernel::cpu::gemm
