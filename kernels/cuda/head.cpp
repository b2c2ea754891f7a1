// The fused head: on tensor cores, or else on cuBLAS a tile at a time.
#include "kernels/cuda/families.h"
#include "kernels/cuda/tensor_cores/tensor_cores.h"
#include "kernels/head_in_tiles.h"

namespace accrue::detail::kernel::cuda {
namespace {

template <Op op>
void head(const Call& call, Context& context) {
  if ((op == Op::Head ? tensor_cores::head : tensor_cores::head_grad)(call, context)) return;
  head_in_tiles(op, call, context.scratch_of<float>(head_tile_size(call)),
                [&](Op part, const Call& each) {
                  run(part, each, context);
                  return Status();
                });
}

}  // namespace

void add_head(Launchers& table) {
  table[Op::Head] = head<Op::Head>;
  table[Op::HeadGrad] = head<Op::HeadGrad>;
}

}  // namespace accrue::detail::kernel::cuda
