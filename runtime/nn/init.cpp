// Initial values.
#include <accrue/grad_mode.h>
#include <accrue/nn/init.h>
#include <accrue/ops.h>

#include <cmath>
#include <numbers>

#include "runtime/tensor/launch.h"

namespace accrue::nn::init {
namespace {

IntArrayRef weight_sizes(const char* op, const Tensor& tensor) {
  const IntArrayRef sizes = detail::floating_impl(op, tensor).sizes;
  ACCRUE_CHECK(sizes.size() >= 2, op, ": needs a weight of at least 2 dimensions, but got ",
               detail::Describe{tensor}, ".");
  return sizes;
}

/// Gram and Schmidt's method, in blocks. Projecting twice makes up for rounding.
void orthonormalise(const Tensor& rows) {
  if (rows.size(0) == 1) {
    rows.div_(rows.norm());
    return;
  }
  const Tensor done = rows.slice(0, 0, rows.size(0) / 2);
  const Tensor rest = rows.slice(0, rows.size(0) / 2);
  orthonormalise(done);
  for (int pass = 0; pass < 2; ++pass) rest.sub_(rest.mm(done.t()).mm(done));
  orthonormalise(rest);
}

/// How many weights meet at one output (kFanIn) or at one input (kFanOut).
double fan(const char* op, const Tensor& tensor, FanModeType mode) {
  const IntArrayRef sizes = weight_sizes(op, tensor);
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
  const NoGradGuard no_grad;
  return tensor.uniform_(low, high);
}

Tensor normal_(const Tensor& tensor, double mean, double deviation) {
  const NoGradGuard no_grad;
  return tensor.normal_(mean, deviation);
}

Tensor eye_(const Tensor& matrix) {
  ACCRUE_CHECK(detail::strided_impl("eye_", matrix).rank() == 2, "eye_: needs a matrix, not ",
               detail::Describe{matrix}, ".");
  const NoGradGuard no_grad;
  return matrix.copy_(eye(matrix.size(0), matrix.size(1), matrix.options()));
}

Tensor orthogonal_(const Tensor& tensor, double gain) {
  const IntArrayRef sizes = weight_sizes("orthogonal_", tensor);
  if (tensor.numel() == 0) return tensor;
  const NoGradGuard no_grad;
  const Tensor matrix = randn({sizes[0], tensor.numel() / sizes[0]}, kFloat64);
  orthonormalise(matrix.size(0) <= matrix.size(1) ? matrix : matrix.t());
  return tensor.copy_(matrix.view(sizes) * gain);
}

std::tuple<std::int64_t, std::int64_t> _calculate_fan_in_and_fan_out(const Tensor& tensor) {
  const IntArrayRef sizes = weight_sizes("_calculate_fan_in_and_fan_out", tensor);
  const std::int64_t field = detail::product(sizes.slice(2));
  return {sizes[1] * field, sizes[0] * field};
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
