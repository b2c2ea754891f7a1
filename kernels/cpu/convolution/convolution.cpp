// Convolutions as implicit matrix products: each thread gathers a tile of patches straight into the
// layout that a BlockKernel reads, and multiplies it while it is in the cache.
#include "kernels/cpu/convolution/f64.h"
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convolution/convolution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convolution/forward.inl"
#include "kernels/cpu/convolution/weight_grad.inl"

namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

template <Op op, class Work>
Status convolution(const Call& call) noexcept {
  return call.reads[0].dtype == kFloat64 ? convolution_f64(op, call) : Work(call).run();
}

}  // namespace

void add_convolution(Table& table) {
  table[Op::Convolution] = convolution<Op::Convolution, Forward>;
  table[Op::ConvolutionWeightGrad] = convolution<Op::ConvolutionWeightGrad, WeightGrad>;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_convolution)
#endif
