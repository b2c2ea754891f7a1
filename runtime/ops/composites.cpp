#include "runtime/ops/composites.h"

#include <accrue/ops.h>

#include <numbers>
#include <numeric>

namespace accrue::detail {

Tensor composite::gelu(const Tensor& x) { return x * (erf(x / std::numbers::sqrt2) + 1) * 0.5; }

Tensor composite::gelu_tanh(const Tensor& x) {
  constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * (tanh(x * (x * x * (0.044715 * kLinear) + kLinear)) + 1) * 0.5;
}

Tensor composite::layer_norm(const Tensor& x, std::size_t rank, const Tensor& weight,
                             const Tensor& bias, double eps) {
  std::vector<std::int64_t> dims(rank);
  std::iota(dims.begin(), dims.end(), -std::ssize(dims));
  const Tensor centred = x - x.mean(dims, true);
  Tensor y = centred / sqrt((centred * centred).mean(dims, true) + eps);
  if (weight.defined()) y = y * weight;
  return bias.defined() ? y + bias : y;
}

}  // namespace accrue::detail
