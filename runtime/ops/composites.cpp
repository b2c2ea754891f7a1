#include "runtime/ops/composites.h"

#include <accrue/ops.h>

#include <cmath>
#include <numbers>
#include <numeric>

#include "runtime/core/shape.h"
#include "runtime/ops/softmax.h"

namespace accrue::detail {

Tensor composite::gelu(const Tensor& x) { return x * (erf(x / std::numbers::sqrt2) + 1) * 0.5; }

Tensor composite::gelu_tanh(const Tensor& x) {
  constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * (tanh(x * (x * x * (0.044715 * kLinear) + kLinear)) + 1) * 0.5;
}

Tensor composite::silu(const Tensor& x) { return x * sigmoid(x); }

Tensor composite::layer_norm(const Tensor& x, std::size_t rank, const Tensor& weight,
                             const Tensor& bias, double eps, bool centres) {
  std::vector<std::int64_t> dims(rank);
  std::iota(dims.begin(), dims.end(), -std::ssize(dims));
  const Tensor centred = centres ? x - x.mean(dims, true) : x;
  Tensor y = centred / sqrt((centred * centred).mean(dims, true) + eps);
  if (weight.defined()) y = y * weight;
  return bias.defined() ? y + bias : y;
}

Tensor composite::channel_norm(const Tensor& x, std::int64_t groups, const Tensor& weight,
                               const Tensor& bias, double eps, const Tensor& mean,
                               const Tensor& variance) {
  const std::int64_t samples = x.size(0), channels = x.size(1);
  const std::int64_t length = product(x.sizes().slice(2));
  Tensor y = x.reshape({samples, channels, length});
  if (mean.defined()) {
    y = (y - mean.unsqueeze(1)) / sqrt(variance.unsqueeze(1) + eps);
  } else if (groups == 0) {
    y = layer_norm(y.transpose(0, 1), 2, {}, {}, eps).transpose(0, 1);
  } else {
    y = layer_norm(y.reshape({samples, groups, channels / groups * length}), 1, {}, {}, eps)
            .reshape(y.sizes());
  }
  if (weight.defined()) y = y * weight.unsqueeze(1);
  return (bias.defined() ? y + bias.unsqueeze(1) : y).reshape(x.sizes());
}

Tensor composite::rotary(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  const std::int64_t half = x.size(-1) / 2;
  const Tensor a = x.narrow(-1, 0, half);
  const Tensor b = x.narrow(-1, half, half);
  return cat({a * cos - b * sin, b * cos + a * sin}, -1);
}

Tensor composite::attention(const Tensor& query, const Tensor& key, const Tensor& value,
                            const Tensor& mask, bool causal, double scale, const Tensor& kept) {
  // An added mask costs nothing in backward, where selecting would take a pass over the scores.
  const auto added = [](const Tensor& m) {
    return m.dtype() == kBool ? where(m, 0, -HUGE_VAL) : m;
  };
  Tensor scores = matmul(query * scale, key.transpose(-2, -1));
  if (mask.defined()) scores = scores + added(mask);
  if (causal) {
    const Tensor queries = arange(query.size(-2), query.device()).unsqueeze(1);
    scores = scores + added(arange(key.size(-2), query.device()) <= queries);
  }
  const Tensor weights = safe_softmax("scaled_dot_product_attention", scores);
  return matmul(kept.defined() ? weights * kept : weights, value);
}

Tensor composite::pick_log_softmax(const Tensor& logits, const Tensor& labels, std::int64_t skip) {
  return -nll_loss(logits.log_softmax(1), labels, {}, Reduction::None, skip);
}

}  // namespace accrue::detail
