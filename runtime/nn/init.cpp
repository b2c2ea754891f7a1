// Initial values.
#include <accrue/grad_mode.h>
#include <accrue/nn/init.h>
#include <accrue/ops.h>

#include <cmath>
#include <numbers>

#include "runtime/tensor/launch.h"

namespace accrue::nn::init {
namespace {

using Draw = Tensor (*)(IntArrayRef, TensorOptions);

/// Fills `tensor` with offset + scale * draw, rounding to half precision only at the end.
Tensor fill_random(const char* op, const Tensor& tensor, Draw draw, double offset, double scale) {
  const detail::TensorImpl& target = detail::floating_impl(op, tensor);
  const NoGradGuard no_grad;
  const Tensor values =
      draw(target.sizes, dtype(detail::compute_type(target.dtype)).device(target.device));
  if (scale != 1) values.mul_(scale);
  if (offset != 0) values.add_(offset);
  return tensor.copy_(values);
}

/// How many weights meet at one output (kFanIn) or at one input (kFanOut).
double fan(const char* op, const Tensor& tensor, FanModeType mode) {
  const IntArrayRef sizes = detail::floating_impl(op, tensor).sizes;
  ACCRUE_CHECK(sizes.size() >= 2, op, ": needs a weight of at least 2 dimensions, but got ",
               detail::Describe{tensor}, ".");
  if (tensor.numel() == 0) return 1;
  return static_cast<double>(sizes[mode == kFanIn ? 1 : 0] * detail::product(sizes.slice(2)));
}

double xavier_deviation(const char* op, const Tensor& tensor, double gain) {
  return gain * std::sqrt(2 / (fan(op, tensor, kFanIn) + fan(op, tensor, kFanOut)));
}

Tensor uniform_with_deviation(const Tensor& tensor, double deviation) {
  return uniform_(tensor, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

}  // namespace

Tensor constant_(const Tensor& tensor, const Scalar& value) {
  const NoGradGuard no_grad;
  return tensor.fill_(value);
}

Tensor uniform_(const Tensor& tensor, double low, double high) {
  ACCRUE_CHECK(low <= high && std::isfinite(high - low), "uniform_: [", low, ", ", high,
               ") is not a finite range.");
  return fill_random("uniform_", tensor, accrue::rand, low, high - low);
}

Tensor normal_(const Tensor& tensor, double mean, double deviation) {
  ACCRUE_CHECK(deviation >= 0, "normal_: the deviation is ", deviation,
               ", but must not be negative.");
  return fill_random("normal_", tensor, randn, mean, deviation);
}

double calculate_gain(NonlinearityType nonlinearity, double slope) {
  switch (nonlinearity) {
    case kTanh: return 5.0 / 3;
    case kReLU: return std::numbers::sqrt2;
    case kLeakyReLU: return std::sqrt(2 / (1 + slope * slope));
    default: return 1;
  }
}

Tensor xavier_uniform_(const Tensor& tensor, double gain) {
  return uniform_with_deviation(tensor, xavier_deviation("xavier_uniform_", tensor, gain));
}

Tensor xavier_normal_(const Tensor& tensor, double gain) {
  return normal_(tensor, 0, xavier_deviation("xavier_normal_", tensor, gain));
}

Tensor kaiming_uniform_(const Tensor& tensor, double slope, FanModeType mode,
                        NonlinearityType nonlinearity) {
  const double count = fan("kaiming_uniform_", tensor, mode);
  return uniform_with_deviation(tensor, calculate_gain(nonlinearity, slope) / std::sqrt(count));
}

Tensor kaiming_normal_(const Tensor& tensor, double slope, FanModeType mode,
                       NonlinearityType nonlinearity) {
  const double count = fan("kaiming_normal_", tensor, mode);
  return normal_(tensor, 0, calculate_gain(nonlinearity, slope) / std::sqrt(count));
}

}  // namespace accrue::nn::init
