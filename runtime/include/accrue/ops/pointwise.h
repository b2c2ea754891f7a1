// Elementwise functions beyond those of ops.h, whose rules they follow.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

// Floating-point functions. Integer operands give the default floating dtype.

inline Tensor reciprocal(const Tensor& x) { return x.reciprocal(); }
inline Tensor rsqrt(const Tensor& x) { return x.rsqrt(); }
inline Tensor log1p(const Tensor& x) { return x.log1p(); }
inline Tensor expm1(const Tensor& x) { return x.expm1(); }
inline Tensor log2(const Tensor& x) { return x.log2(); }
inline Tensor log10(const Tensor& x) { return x.log10(); }
inline Tensor tan(const Tensor& x) { return x.tan(); }
inline Tensor asin(const Tensor& x) { return x.asin(); }
inline Tensor acos(const Tensor& x) { return x.acos(); }
inline Tensor atan(const Tensor& x) { return x.atan(); }
inline Tensor sinh(const Tensor& x) { return x.sinh(); }
inline Tensor cosh(const Tensor& x) { return x.cosh(); }
inline Tensor atanh(const Tensor& x) { return x.atanh(); }
/// The angle of the point (other, x).
inline Tensor atan2(const Tensor& x, const Tensor& other) { return x.atan2(other); }

// Rounding. Integers stay as they are, and the gradient is zero.

inline Tensor floor(const Tensor& x) { return x.floor(); }
inline Tensor ceil(const Tensor& x) { return x.ceil(); }
inline Tensor trunc(const Tensor& x) { return x.trunc(); }
/// Ties round to even.
inline Tensor round(const Tensor& x) { return x.round(); }

// Division. Dividing an integer by zero is an error.

/// `rounding_mode` is "floor", "trunc", or nothing for true division.
inline Tensor div(const Tensor& x, const Tensor& other,
                  std::optional<std::string_view> rounding_mode) {
  return x.div(other, rounding_mode);
}
inline Tensor div(const Tensor& x, const Scalar& other,
                  std::optional<std::string_view> rounding_mode) {
  return x.div(other, rounding_mode);
}
inline Tensor floor_divide(const Tensor& x, const Tensor& other) { return x.floor_divide(other); }
inline Tensor floor_divide(const Tensor& x, const Scalar& other) { return x.floor_divide(other); }
/// The remainder with the sign of `x`.
inline Tensor fmod(const Tensor& x, const Tensor& other) { return x.fmod(other); }
inline Tensor fmod(const Tensor& x, const Scalar& other) { return x.fmod(other); }
/// The remainder with the sign of `other`.
inline Tensor remainder(const Tensor& x, const Tensor& other) { return x.remainder(other); }
inline Tensor remainder(const Tensor& x, const Scalar& other) { return x.remainder(other); }
inline Tensor operator%(const Tensor& a, const Tensor& b) { return a.remainder(b); }
inline Tensor operator%(const Tensor& a, const Scalar& b) { return a.remainder(b); }

// Limits and replacements.

/// At least one limit must be given. Where an element equals a limit, the gradient goes to `x`.
inline Tensor clamp(const Tensor& x, const std::optional<Scalar>& min,
                    const std::optional<Scalar>& max = {}) {
  return x.clamp(min, max);
}
inline Tensor clamp(const Tensor& x, const std::optional<Tensor>& min = {},
                    const std::optional<Tensor>& max = {}) {
  return x.clamp(min, max);
}
inline Tensor clip(const Tensor& x, const std::optional<Scalar>& min,
                   const std::optional<Scalar>& max = {}) {
  return x.clip(min, max);
}
inline Tensor clamp_min(const Tensor& x, const Scalar& min) { return x.clamp_min(min); }
inline Tensor clamp_min(const Tensor& x, const Tensor& min) { return x.clamp_min(min); }
inline Tensor clamp_max(const Tensor& x, const Scalar& max) { return x.clamp_max(max); }
inline Tensor clamp_max(const Tensor& x, const Tensor& max) { return x.clamp_max(max); }
/// Replaces the elements where the bool `mask` is true. A tensor `value` must be 0-dimensional.
inline Tensor masked_fill(const Tensor& x, const Tensor& mask, const Scalar& value) {
  return x.masked_fill(mask, value);
}
inline Tensor masked_fill(const Tensor& x, const Tensor& mask, const Tensor& value) {
  return x.masked_fill(mask, value);
}
/// By default NaN becomes 0, and an infinity the nearest finite number.
inline Tensor nan_to_num(const Tensor& x, std::optional<double> nan = {},
                         std::optional<double> posinf = {}, std::optional<double> neginf = {}) {
  return x.nan_to_num(nan, posinf, neginf);
}

// Arithmetic and tests.

inline Tensor square(const Tensor& x) { return x.square(); }
/// x + weight * (end - x).
inline Tensor lerp(const Tensor& x, const Tensor& end, const Scalar& weight) {
  return x.lerp(end, weight);
}
inline Tensor lerp(const Tensor& x, const Tensor& end, const Tensor& weight) {
  return x.lerp(end, weight);
}
/// x + value * a * b, and x + value * a / b.
inline Tensor addcmul(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value = 1) {
  return x.addcmul(a, b, value);
}
inline Tensor addcdiv(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& value = 1) {
  return x.addcdiv(a, b, value);
}
inline Tensor isinf(const Tensor& x) { return x.isinf(); }
inline Tensor logical_xor(const Tensor& x, const Tensor& other) { return x.logical_xor(other); }
/// True where |x - other| <= atol + rtol * |other|.
inline Tensor isclose(const Tensor& x, const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                      bool equal_nan = false) {
  return x.isclose(other, rtol, atol, equal_nan);
}

// Activations. They take floating tensors.

Tensor leaky_relu(const Tensor& x, const Scalar& negative_slope = 0.01);
/// `weight` holds one slope, or one for each channel, which is dimension 1.
Tensor prelu(const Tensor& x, const Tensor& weight);
/// scale * (x > 0 ? x : alpha * expm1(input_scale * x)).
Tensor elu(const Tensor& x, const Scalar& alpha = 1, const Scalar& scale = 1,
           const Scalar& input_scale = 1);
Tensor selu(const Tensor& x);
/// log(sigmoid(x)), which is accurate for every x.
Tensor log_sigmoid(const Tensor& x);
/// log(1 + exp(beta * x)) / beta, and x itself where beta * x exceeds `threshold`.
Tensor softplus(const Tensor& x, const Scalar& beta = 1, const Scalar& threshold = 20);
Tensor mish(const Tensor& x);
/// Like `clamp`, but an element that equals a limit gets no gradient.
Tensor hardtanh(const Tensor& x, const Scalar& min = -1, const Scalar& max = 1);
Tensor relu6(const Tensor& x);
Tensor hardsigmoid(const Tensor& x);
Tensor hardswish(const Tensor& x);
/// The first half along `dim`, times the sigmoid of the second.
Tensor glu(const Tensor& x, std::int64_t dim = -1);

}  // namespace accrue
