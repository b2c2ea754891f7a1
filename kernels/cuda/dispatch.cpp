#include "kernels/cuda/families.h"

namespace accrue::detail::kernel::cuda {

const Launchers& launchers() {
  static const Launchers all = [] {
    Launchers table;
    for (Family* add : {add_accumulation, add_attention, add_channel_norm, add_convolution,
                        add_gemm, add_generators, add_head, add_indexing, add_lists, add_maps,
                        add_pooling, add_reductions, add_rows}) {
      add(table);
    }
    return table;
  }();
  return all;
}

void run(Op op, const Call& call, Context& context) {
  const Launcher launcher = launchers()[op];
  if (!launcher) return context.check(cudaErrorNotSupported, "a kernel for this operation");
  launcher(call, context);
}

}  // namespace accrue::detail::kernel::cuda
