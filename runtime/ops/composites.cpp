#include "runtime/ops/composites.h"

#include <accrue/ops.h>

#include <cmath>
#include <numbers>
#include <numeric>

namespace accrue::detail {
namespace {

/// `x` less the greatest of its row, so that exp() cannot overflow. No derivative depends on that
/// shift. A row that is all -inf stays so.
Tensor below_peak(const Tensor& x, std::int64_t dim) {
  if (x.numel() == 0) return x;
  const Tensor peak = std::get<0>(x.detach().max(dim, true));
  return x - where(peak == -HUGE_VAL, 0, peak);
}

}  // namespace

Tensor composite::gelu(const Tensor& x) { return x * (erf(x / std::numbers::sqrt2) + 1) * 0.5; }

Tensor composite::gelu_tanh(const Tensor& x) {
  constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * (tanh(x * (x * x * (0.044715 * kLinear) + kLinear)) + 1) * 0.5;
}

Tensor composite::softmax(const Tensor& x, std::int64_t dim, bool zero_if_masked) {
  const Tensor powers = exp(below_peak(x, dim));
  const Tensor total = powers.sum(dim, true);
  return powers / (zero_if_masked ? where(total == 0, 1, total) : total);
}

Tensor composite::log_softmax(const Tensor& x, std::int64_t dim) {
  const Tensor shifted = below_peak(x, dim);
  return shifted - log(exp(shifted).sum(dim, true));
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
