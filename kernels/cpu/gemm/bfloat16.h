// Chooses the instructions that multiply bfloat16 on this machine.
#pragma once

#include "kernels/cpu/gemm/block_kernel.h"

namespace accrue::detail::kernel::cpu::gemm {

/// Each is null if the machine lacks the instructions. Asking for AMX also enables it.
const BlockKernel* amx_kernel();
const BlockKernel* avx512_bfloat16_kernel();

/// Such a CPU runs AVX512-BF16 no faster than float32, even where it may not use AMX.
bool is_built_for_amx();

/// `kernel` if it gets a trial product right, and else null. One that fails is named in a warning.
const BlockKernel* if_sound(const BlockKernel* kernel);

/// The best sound kernel, which the first call finds. If it is null, widen to float32.
const BlockKernel* bfloat16_kernel();

/// For tests, which must run no product meanwhile.
void set_bfloat16_kernel(const BlockKernel* kernel);

}  // namespace accrue::detail::kernel::cpu::gemm
