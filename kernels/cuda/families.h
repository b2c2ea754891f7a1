// The entry point of each family of kernels.
#pragma once

#include "kernels/cuda/cuda.h"

namespace accrue::detail::kernel::cuda {

using Family = void(Op op, const Call& call, Context& context);

Family run_map;
Family run_generator;
Family run_reduction;
Family run_rows;
Family run_indexing;
Family run_gemm;
Family run_accumulate;
Family run_list;

/// Op::Accumulate for one pair of any types and layouts. `non_finite` may be absent.
void accumulate_any(const Operand& sum, const Operand& term, double scale,
                    const Operand& non_finite, Context& context);

}  // namespace accrue::detail::kernel::cuda
