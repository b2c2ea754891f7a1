#include "kernels/cuda/families.h"

namespace accrue::detail::kernel::cuda {
namespace {

/// Op lists each family's members together.
Family* family_of(Op op) {
  if (op < Op::Arange) return run_map;
  if (op < Op::Sum) return run_generator;
  if (op < Op::Softmax) return run_reduction;
  if (op < Op::Gather) return run_rows;
  if (op < Op::Gemm) return run_indexing;
  if (op == Op::Gemm) return run_gemm;
  return op == Op::Accumulate ? run_accumulate : run_list;
}

}  // namespace

void run(Op op, const Call& call, Context& context) { family_of(op)(op, call, context); }

}  // namespace accrue::detail::kernel::cuda
