// The operations of a language model, as composites.
#include "runtime/ops/wide.h"

namespace accrue {

Tensor silu(const Tensor& x) {
  return (detail::widen(x) * sigmoid(detail::widen(x))).to(x.dtype());
}

Tensor swiglu(const Tensor& gate, const Tensor& x) { return silu(gate) * x; }

Tensor rms_norm(const Tensor& x, IntArrayRef normalized_shape, const std::optional<Tensor>& weight,
                std::optional<double> eps) {
  std::vector<std::int64_t> dims;
  for (std::int64_t d = -std::ssize(normalized_shape); d < 0; ++d) dims.push_back(d);
  const Tensor wide = detail::widen(x);
  const double least = x.dtype() == kFloat64 ? 0x1p-52 : 0x1p-23;
  const Tensor y = wide / sqrt((wide * wide).mean(dims, true) + eps.value_or(least));
  return (weight && weight->defined() ? y * *weight : y).to(x.dtype());
}

Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  const std::int64_t half = x.size(-1) / 2;
  const Tensor a = x.narrow(-1, 0, half);
  const Tensor b = x.narrow(-1, half, half);
  return cat({a * cos - b * sin, b * cos + a * sin}, -1).to(x.dtype());
}

Tensor linear_cross_entropy(const Tensor& hidden, const Tensor& weight, const Tensor& target,
                            std::int64_t reduction, std::int64_t ignore_index) {
  const Tensor logits = detail::widen(linear(hidden.reshape({-1, hidden.size(-1)}), weight));
  const Tensor loss = cross_entropy_loss(logits, target.reshape({-1}), {}, reduction, ignore_index);
  return reduction == Reduction::None ? loss.reshape(target.sizes()) : loss;
}

}  // namespace accrue
