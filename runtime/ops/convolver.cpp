#include "runtime/ops/convolver.h"

#include <algorithm>
#include <numeric>

#include "runtime/ops/rows.h"
#include "runtime/tensor/invariance.h"

namespace accrue::detail {
namespace {

/// A tensor's sizes and strides as the kernels take them: the last three are spatial.
struct Volume {
  explicit Volume(const Tensor& tensor)
      : source(impl(tensor)), sizes(source.sizes), strides(source.strides) {
    while (sizes.size() < 5) {
      sizes.insert(2, 1);
      strides.insert(2, 1);
    }
  }
  /// Of a weight, whose first dimension becomes two.
  Volume(const Tensor& weight, std::int64_t groups) : Volume(weight) {
    sizes[0] /= groups;
    sizes.insert(0, groups);
    strides.insert(0, sizes[1] * strides[0]);
  }

  /// Keeps every `step`-th position of spatial dimension `d`, from `first` on.
  void thin(int d, std::int64_t first, std::int64_t step) {
    const std::size_t dim = sizes.size() - 3 + d;
    sizes[dim] = kernel::ceil_div(sizes[dim] - first, step);
    shift += first * strides[dim];
    strides[dim] *= step;
  }

  Tensor view() const { return alias(source, sizes, strides, shift); }

  const TensorImpl& source;
  Shape sizes, strides;
  std::int64_t shift = 0;
};

void launch_convolution(const char* op, const Volume& out, const Volume& in, const Volume& weight,
                        const Tensor& bias, kernel::ConvolutionParams params) {
  params.invariant = Invariance::is_on();
  launch(op, Op::Convolution, {operand(out.view())},
         {operand(in.view()), operand(weight.view()), operand(bias)}, params);
}

/// The result where no product reaches it.
void fill_with_bias(const char* op, const Tensor& out, const Tensor& bias) {
  if (!bias.defined()) return fill(op, out, 0);
  Shape strides(out.dim(), 0);
  strides[1] = impl(bias).strides[0];
  copy(op, out, alias(impl(bias), out.sizes(), strides));
}

/// Along one dimension, the positions of x that lie a stride apart, from `position` on, meet the
/// same taps: evenly spaced ones, from `tap` on.
struct Phase {
  std::int64_t position, tap;
};

/// Those that meet any tap.
SmallVector<Phase, 4> phases_of(const kernel::ConvolutionParams& params, int d, std::int64_t size,
                                std::int64_t taps) {
  const std::int64_t stride = params.stride[d], dilation = params.dilation[d];
  SmallVector<Phase, 4> phases;
  for (std::int64_t tap = 0; tap < std::min(taps, stride / std::gcd(stride, dilation)); ++tap) {
    const std::int64_t position = ((tap * dilation - params.padding[d]) % stride + stride) % stride;
    if (position < size) phases.push_back({position, tap});
  }
  return phases;
}

}  // namespace

void Convolver::forward(const Tensor& y, const Tensor& x, const Tensor& weight,
                        const Tensor& bias) const {
  if (y.numel() == 0 || x.numel() == 0) return fill_with_bias(op, y, bias);
  launch_convolution(op, Volume(y), Volume(packed(op, x, x.dtype())), Volume(weight, groups), bias,
                     params);
}

// Each phase of x is an unstrided convolution of y with the phase's taps in reverse. So no product
// with an inserted zero is computed, and no element is written twice by a kernel.
void Convolver::transposed(const Tensor& x, const Tensor& y, const Tensor& weight,
                           const Tensor& bias) const {
  if (x.numel() == 0 || y.numel() == 0) return fill_with_bias(op, x, bias);
  const Tensor source = packed(op, y, y.dtype());
  const Volume whole(x);
  Volume all_taps(weight, groups);
  std::swap(all_taps.sizes[1], all_taps.sizes[2]);
  std::swap(all_taps.strides[1], all_taps.strides[2]);

  SmallVector<Phase, 4> phases[3];
  std::size_t count = 1;
  bool has_gaps = false;
  for (int d = 0; d < 3; ++d) {
    const std::int64_t size = whole.sizes[2 + d];
    phases[d] = phases_of(params, d, size, all_taps.sizes[3 + d]);
    count *= phases[d].size();
    has_gaps |= std::ssize(phases[d]) < std::min<std::int64_t>(size, params.stride[d]);
  }
  if (has_gaps) fill_with_bias(op, x, bias);

  for (std::size_t i = 0; i < count; ++i) {
    Volume part = whole, taps = all_taps;
    kernel::ConvolutionParams unstrided;
    std::size_t rest = i;
    for (int d = 2; d >= 0; rest /= phases[d--].size()) {
      const auto [position, tap] = phases[d][rest % phases[d].size()];
      const std::int32_t stride = params.stride[d], dilation = params.dilation[d];
      const std::int32_t common = std::gcd(stride, dilation);
      part.thin(d, position, stride);
      taps.thin(d, tap, stride / common);
      unstrided.dilation[d] = -dilation / common;
      unstrided.padding[d] =
          static_cast<std::int32_t>((tap * dilation - params.padding[d] - position) / stride);
    }
    launch_convolution(op, part, Volume(source), taps, bias, unstrided);
  }
}

void Convolver::weight_grad(const Tensor& weight, const Tensor& x, const Tensor& y,
                            bool add) const {
  if (x.numel() == 0 || y.numel() == 0) {
    if (!add) fill(op, weight, 0);
    return;
  }
  if (!impl(weight).contiguous) {
    const Tensor plain = allocate(op, weight.sizes(), compute_type(x.dtype()), x.device());
    if (add) copy(op, plain, weight);
    weight_grad(plain, x, y, add);
    return copy(op, weight, plain);
  }
  kernel::ConvolutionParams settings = params;
  settings.accumulate = add;
  settings.invariant = Invariance::is_on();
  launch(op, Op::ConvolutionWeightGrad, {operand(Volume(weight, groups).view())},
         {operand(Volume(packed(op, x, x.dtype())).view()),
          operand(Volume(packed(op, y, y.dtype())).view())},
         settings);
}

}  // namespace accrue::detail
