// Kernels on the tensor cores of capability 8.0 and later, for float16 and bfloat16.
//
// Each takes the call of the operation of its name. It returns false, having done nothing, if the
// card or the operands do not suit it: rows must be aligned to 16 bytes, and so have a multiple of
// 8 elements.
#pragma once

#include "kernels/cuda/cuda.h"

namespace accrue::detail::kernel::cuda::tensor_cores {

/// For heads of up to 128 elements, and a positive scale.
bool attention(const Call& call, Context& context);
bool attention_grad(const Call& call, Context& context);

bool head(const Call& call, Context& context);
bool head_grad(const Call& call, Context& context);

}  // namespace accrue::detail::kernel::cuda::tensor_cores
