// Cell and CellGrad. A thread takes one unit of one sample.
#include "kernels/cuda/scalar.cuh"
#include "kernels/families/maps.h"
#include "kernels/families/recurrent.h"

namespace accrue::detail::kernel::cuda {
namespace {

#include "kernels/functors/maps.inl"
#include "kernels/functors/recurrent.inl"

template <class T, class Step>
struct Unit {
  ACCRUE_FN T load(int k, int block) const { return *operands.address(k, row, block, unit); }
  ACCRUE_FN void store(int k, int block, T value) const {
    *operands.address(k, row, block, unit) = value;
  }

  const CellOperands<T, Step>& operands;
  std::int64_t row;
  std::int64_t unit;
};

template <class T, class Step>
__global__ void cell_kernel(const __grid_constant__ CellOperands<T, Step> all) {
  for_each_index(all.rows * all.width, [&](std::int64_t i) {
    Step()(all.kind, Unit<T, Step>{all, i / all.width, i % all.width});
  });
}

template <class Step>
void run_step(const Call& call, Context& context) {
  with_wide_type(call.writes[0].dtype, [&]<class T>(T) {
    const CellOperands<T, Step> all(call);
    start(context, grid_for(all.rows * all.width, context), cell_kernel<T, Step>, all);
  });
}

}  // namespace

void add_recurrent(Launchers& table) {
  table[Op::Cell] = run_step<CellStep>;
  table[Op::CellGrad] = run_step<CellStepGrad>;
}

}  // namespace accrue::detail::kernel::cuda
