// Real functions beyond those of unary.cpp, and rounding.
#include <accrue/grad_mode.h>

#include <cmath>
#include <numbers>

#include "runtime/graph/recorder.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/pointwise.h"

namespace accrue {

using namespace detail;

namespace {

using Formula = Tensor (*)(const Tensor&);

/// What a slope is a function of.
enum class Of : std::uint8_t { Input, Result };

/// value(x) as one node, whose gradient is grad * slope(...). Both get a wide tensor.
Tensor elementary(const char* op, const char* name, const Tensor& x, Formula value, Of source,
                  Formula slope) {
  const ScalarType type = floating(strided_impl(op, x).dtype);
  Tensor out = value(x.detach().to(compute_type(type))).to(type);
  if (Recorder rec{out, x}) {
    rec.attach(name, [slope, saved = source == Of::Input ? rec.save(0) : rec.save_result()](
                         const Tensor& grad, InputGrads& grads) {
      grads[0] = grad * slope(widen(grads.load(saved)));
    });
  }
  return out;
}

/// value(x) in the type of `x`, with a gradient of zero.
Tensor stepwise(const char* op, const char* name, const Tensor& x, Formula value) {
  const ScalarType type = strided_impl(op, x).dtype;
  ACCRUE_CHECK(type != kBool, op, ": bool tensors are not supported.");
  if (!isFloatingType(type)) return x.clone();
  Tensor out = value(x.detach());
  if (Recorder rec{out, x}) {
    rec.attach(name, [](const Tensor& grad, InputGrads& grads) { grads[0] = zeros_like(grad); });
  }
  return out;
}

Tensor by_kernel(const char* op, Op kernel, const Tensor& x) {
  return map(op, kernel, x.dtype(), x.dtype(), impl(x));
}

/// A logarithm to another base. For a power of that base it is whole, as `ceil(log2(n))` needs.
Tensor log_over(const Tensor& x, double base) {
  const Tensor wide = x.to(kFloat64);
  const Tensor near = wide.log() / std::log(base);
  const Tensor whole = near.round();
  return where(wide == pow(base, whole), whole, near);
}

/// sqrt(1 - x * x), without cancellation near 1.
Tensor other_side(const Tensor& x) { return sqrt((1 - x) * (1 + x)); }

/// exp(|x|) / 2, which does not overflow before the result does.
Tensor half_exp(const Tensor& x) {
  const Tensor root = exp(abs(x) / 2);
  return root / 2 * root;
}

}  // namespace

// clang-format off
#define ACCRUE_ELEMENTARY(name, node, value, source, slope)                                   \
  Tensor Tensor::name() const {                                                               \
    return elementary(#name, #node "Backward0", *this, [](const Tensor& x) { return value; }, \
                      Of::source, [](const Tensor& x) { return slope; });                     \
  }
ACCRUE_ELEMENTARY(reciprocal, Reciprocal, 1 / x, Result, -(x * x))
ACCRUE_ELEMENTARY(rsqrt, Rsqrt, 1 / x.sqrt(), Result, x.pow(3) * -0.5)
ACCRUE_ELEMENTARY(log1p, Log1P, by_kernel("log1p", Op::Log1p, x), Input, 1 / (x + 1))
ACCRUE_ELEMENTARY(expm1, Expm1, by_kernel("expm1", Op::Expm1, x), Result, x + 1)
ACCRUE_ELEMENTARY(log2, Log2, log_over(x, 2), Input, std::numbers::log2e / x)
ACCRUE_ELEMENTARY(log10, Log10, log_over(x, 10), Input, std::numbers::log10e / x)
ACCRUE_ELEMENTARY(tan, Tan, x.sin() / x.cos(), Result, x * x + 1)
ACCRUE_ELEMENTARY(asin, Asin, x.atan2(other_side(x)), Input, 1 / other_side(x))
ACCRUE_ELEMENTARY(acos, Acos, other_side(x).atan2(x), Input, -1 / other_side(x))
ACCRUE_ELEMENTARY(atan, Atan, pointwise("atan", Op::Atan2, x, Scalar(1.0)), Input, 1 / (x * x + 1))
ACCRUE_ELEMENTARY(sinh, Sinh, x.sign() * half_exp(x) * -(x.abs() * -2).expm1(), Input, x.cosh())
ACCRUE_ELEMENTARY(cosh, Cosh, half_exp(x) * ((x.abs() * -2).exp() + 1), Input, x.sinh())
ACCRUE_ELEMENTARY(atanh, Atanh, (x.log1p() - (-x).log1p()) / 2, Input, 1 / ((1 - x) * (1 + x)))
#undef ACCRUE_ELEMENTARY
// clang-format on

Tensor Tensor::atan2(const Tensor& other) const {
  const TensorImpl& first = strided_impl("atan2", *this);
  const ScalarType type = floating(result_type(first, strided_impl("atan2", other)));
  Tensor out = map("atan2", Op::Atan2, type, type, first, impl(other));
  if (Recorder rec{out, *this, other}) {
    rec.attach("Atan2Backward0",
               [up = rec.save(0), across = rec.save(1)](const Tensor& grad, InputGrads& grads) {
                 const Tensor y = grads.load(up).to(compute_type(grad.dtype()));
                 const Tensor x = grads.load(across).to(y.dtype());
                 const Tensor square = x * x + y * y;
                 const Tensor share = grad / accrue::where(square == 0, HUGE_VAL, square);
                 if (grads.needs(0)) grads[0] = share * x;
                 if (grads.needs(1)) grads[1] = share * -y;
               });
  }
  return out;
}

Tensor Tensor::floor() const {
  return stepwise("floor", "FloorBackward0", *this,
                  [](const Tensor& x) { return by_kernel("floor", Op::Floor, x); });
}

Tensor Tensor::ceil() const {
  return stepwise("ceil", "CeilBackward0", *this,
                  [](const Tensor& x) { return -by_kernel("ceil", Op::Floor, -x); });
}

Tensor Tensor::trunc() const {
  return stepwise("trunc", "TruncBackward0", *this,
                  [](const Tensor& x) { return pointwise("trunc", Op::Quotient, x, Scalar(1.0)); });
}

Tensor Tensor::round() const {
  return stepwise("round", "RoundBackward0", *this,
                  [](const Tensor& x) { return by_kernel("round", Op::Round, x); });
}

}  // namespace accrue
