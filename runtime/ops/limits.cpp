// Limiting and replacing elements.
#include <cfloat>

#include "runtime/ops/arithmetic.h"

namespace accrue {

using namespace detail;

namespace {

using Limit = std::optional<Scalar>;

/// What an element that equals a limit gets of the gradient.
enum class AtLimit : std::uint8_t { All, Nothing };

Tensor between(const char* op, const char* name, const Tensor& x, const Limit& low,
               const Limit& high, AtLimit rule) {
  const TensorImpl& self = strided_impl(op, x);
  ACCRUE_CHECK(low || high, op, ": there is neither a min nor a max.");
  ScalarType type = self.dtype;
  for (const Limit& limit : {low, high}) {
    if (limit && category(limit->type()) > category(type)) type = default_type(*limit);
  }
  ACCRUE_CHECK(type != kBool, op, ": bool tensors are not supported.");
  for (const Limit& limit : {low, high}) check_fits(op, limit.value_or(0), type);

  Tensor out = map(op, low ? Op::Maximum : Op::Minimum, type, type, self, low ? *low : *high);
  if (low && high) map_into(op, Op::Minimum, impl(out), type, impl(out), *high);
  if (Recorder rec{out, x}) {
    rec.attach(name, [low = low.value_or(-HUGE_VAL), high = high.value_or(HUGE_VAL), rule,
                      saved = rec.save(0)](const Tensor& grad, InputGrads& grads) {
      const Tensor in = grads.load(saved);
      grads[0] = rule == AtLimit::All ? where((in >= low) & (in <= high), grad, 0)
                                      : where((in <= low) | (in >= high), 0, grad);
    });
  }
  return out;
}

bool is_given(const std::optional<Tensor>& limit) { return limit && limit->defined(); }

void check_mask(const Tensor& x, const Tensor& mask) {
  const TensorImpl& self = strided_impl("masked_fill", x);
  ACCRUE_CHECK(strided_impl("masked_fill", mask).dtype == kBool,
               "masked_fill: the mask must be bool, not ", Describe{mask}, ".");
  broadcast_sizes("masked_fill", self.sizes, mask.sizes());
}

double greatest_finite(ScalarType type) {
  if (type == kFloat16) return 65504;
  if (type == kBFloat16) return 0x1.FEp127;
  return type == kFloat32 ? FLT_MAX : DBL_MAX;
}

}  // namespace

Tensor Tensor::clamp(const Limit& min, const Limit& max) const {
  return between("clamp", "ClampBackward1", *this, min, max, AtLimit::All);
}

Tensor Tensor::clamp(const std::optional<Tensor>& min, const std::optional<Tensor>& max) const {
  ACCRUE_CHECK(is_given(min) || is_given(max), "clamp: there is neither a min nor a max.");
  Tensor out = *this;
  for (const std::optional<Tensor>* limit : {&min, &max}) {
    if (!is_given(*limit)) continue;
    const Tensor& bound = **limit;
    broadcast_sizes("clamp", strided_impl("clamp", out).sizes, strided_impl("clamp", bound).sizes);
    out = accrue::where((limit == &min ? out < bound : out > bound) | bound.isnan(), bound, out);
  }
  return out;
}

Tensor Tensor::clip(const Limit& min, const Limit& max) const { return clamp(min, max); }
Tensor Tensor::clamp_min(const Scalar& min) const { return clamp(Limit(min)); }
Tensor Tensor::clamp_max(const Scalar& max) const { return clamp(Limit(), max); }
Tensor Tensor::clamp_min(const Tensor& min) const { return clamp(min); }
Tensor Tensor::clamp_max(const Tensor& max) const { return clamp(std::nullopt, max); }

Tensor hardtanh(const Tensor& x, const Scalar& min, const Scalar& max) {
  const bool is_real = isFloatingType(strided_impl("hardtanh", x).dtype);
  const auto limit = [&](const Scalar& value) { return is_real ? value : Scalar(value.toLong()); };
  ACCRUE_CHECK(x.dtype() != kBool, "hardtanh: bool tensors are not supported.");
  ACCRUE_CHECK(x.dtype() != kUInt8 || min.toLong() >= 0, "hardtanh: ", min, " does not fit uint8.");
  return between("hardtanh", "HardtanhBackward0", x, limit(min), limit(max), AtLimit::Nothing);
}

Tensor Tensor::masked_fill(const Tensor& mask, const Scalar& value) const {
  check_mask(*this, mask);
  const Tensor filler = allocate("masked_fill", {}, dtype(), kCPU);
  fill("masked_fill", filler, value);
  return accrue::where(mask, filler, *this);
}

Tensor Tensor::masked_fill(const Tensor& mask, const Tensor& value) const {
  check_mask(*this, mask);
  ACCRUE_CHECK(strided_impl("masked_fill", value).rank() == 0,
               "masked_fill: the value must have no dimensions, not shape ", value.sizes(), ".");
  return accrue::where(mask, value.to(dtype()), *this);
}

Tensor Tensor::nan_to_num(std::optional<double> nan, std::optional<double> posinf,
                          std::optional<double> neginf) const {
  if (!isFloatingType(strided_impl("nan_to_num", *this).dtype)) return clone();
  const double most = greatest_finite(dtype());
  Tensor out = accrue::where(eq(HUGE_VAL), posinf.value_or(most), *this);
  out = accrue::where(eq(-HUGE_VAL), neginf.value_or(-most), out);
  return accrue::where(isnan(), nan.value_or(0), out);
}

}  // namespace accrue
