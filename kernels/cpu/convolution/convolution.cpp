// Convolutions as implicit matrix products: each thread gathers a tile of patches straight into the
// layout that a BlockKernel reads, and multiplies it while it is in the cache.
#include "kernels/cpu/convolution/f64.h"
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convolution/convolution.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/convolution/depthwise.inl"
#include "kernels/cpu/convolution/forward.inl"
#include "kernels/cpu/convolution/weight_grad.inl"
#include "kernels/cpu/convolution/winograd.inl"

namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {
namespace {

Status convolution(const Call& call) noexcept {
  if (call.reads[0].dtype == kFloat64) return convolution_f64(Op::Convolution, call);
  const auto shape = ConvolutionShape::of_convolution(call);
  if (Depthwise::suits(shape)) {
    return Depthwise(shape, call.reads[0], call.writes[0]).forward(call.reads[1], call.reads[2]);
  }
  return suits_winograd(shape, call.writes[0]) ? WinogradForward(call, shape).run()
                                               : Forward(call, shape).run();
}

Status convolution_weight_grad(const Call& call) noexcept {
  if (call.reads[0].dtype == kFloat64) return convolution_f64(Op::ConvolutionWeightGrad, call);
  const auto shape = ConvolutionShape::of_weight_grad(call);
  if (Depthwise::suits(shape)) {
    return Depthwise(shape, call.reads[0], call.reads[1]).weight_grad(call.writes[0]);
  }
  return suits_winograd(shape, call.reads[1]) && shape.params.dilation[1] > 0
             ? WinogradWeightGrad(call, shape).run()
             : WeightGrad(call, shape).run();
}

}  // namespace

void add_convolution(Table& table) {
  table[Op::Convolution] = convolution;
  table[Op::ConvolutionWeightGrad] = convolution_weight_grad;
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_convolution)
#endif
