// Each family of kernels enters its launchers in the table. dispatch.cpp lists them all.
#pragma once

#include "kernels/cuda/cuda.h"

namespace accrue::detail::kernel::cuda {

using Family = void(Launchers& table);

Family add_accumulation;
Family add_attention;
Family add_channel_norm;
Family add_convolution;
Family add_gemm;
Family add_generators;
Family add_indexing;
Family add_head;
Family add_lists;
Family add_maps;
Family add_pooling;
Family add_reductions;
Family add_rows;

/// Op::Accumulate for one pair of any types and layouts. `non_finite` may be absent.
void accumulate_any(const Operand& sum, const Operand& term, double scale,
                    const Operand& non_finite, Context& context);

/// Op::Gemm for GemmParams::invariant. No operand is empty.
void gemm_in_blocks(const Call& call, Context& context);

}  // namespace accrue::detail::kernel::cuda
