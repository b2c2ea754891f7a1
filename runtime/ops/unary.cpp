// Functions of each element. Where a gradient has a kernel of its own, the same formula is also
// written in ordinary operations, for a pass that is itself recorded.
#include <numbers>

#include "runtime/ops/arithmetic.h"
#include "runtime/ops/wide.h"

namespace accrue {

using namespace detail;

namespace {

enum class Uses { Input, Result };

/// kernel(x) as a real function, whose gradient is `formula(grad, the input or the result)`.
template <class Formula>
Tensor real_function(const char* op, const char* name, Op kernel, const Tensor& x, Uses uses,
                     Formula formula) {
  const TensorImpl& self = strided_impl(op, x);
  Tensor out = map(op, kernel, floating(self.dtype), floating(self.dtype), self);
  if (Recorder rec{out, x}) {
    rec.attach(name, [formula, saved = uses == Uses::Input ? rec.save(0) : rec.save_result()](
                         const Tensor& grad, InputGrads& grads) {
      grads[0] = formula(grad, grads.load(saved));
    });
  }
  return out;
}

/// kernel(x) in the type of `x`, which may be an integer.
Tensor same_type(const char* op, Op kernel, const Tensor& x) {
  const TensorImpl& self = strided_impl(op, x);
  ACCRUE_CHECK(self.dtype != kBool || kernel == Op::Sign, op, ": bool tensors are not supported.");
  return map(op, kernel, self.dtype, self.dtype, self);
}

Tensor gelu_gradient(const Tensor& grad, const Tensor& input) {
  if (!grad_mode) return pointwise("gelu", Op::GeluGrad, grad, input);
  const Tensor x = widen(input);
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Tensor density = exp(x * x * -0.5) * (inv_sqrtpi / sqrt2);
  return widen(grad) * ((erf(x / sqrt2) + 1) * 0.5 + x * density);
}

Tensor gelu_tanh_gradient(const Tensor& grad, const Tensor& input) {
  if (!grad_mode) return pointwise("gelu", Op::GeluTanhGrad, grad, input);
  const Tensor x = widen(input);
  constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = 0.044715 * kLinear;
  const Tensor square = x * x;
  const Tensor y = tanh(x * (square * kCubic + kLinear));
  return widen(grad) * (y + 1 + x * (1 - y * y) * (square * (3 * kCubic) + kLinear)) * 0.5;
}

}  // namespace

Tensor neg(const Tensor& x) {
  if (x.is_sparse()) return x * -1;
  Tensor out = same_type("neg", Op::Neg, x);
  if (Recorder rec{out, x}) {
    rec.attach("NegBackward0", [](const Tensor& grad, InputGrads& grads) { grads[0] = -grad; });
  }
  return out;
}

Tensor abs(const Tensor& x) {
  Tensor out = same_type("abs", Op::Abs, x);
  if (Recorder rec{out, x}) {
    rec.attach("AbsBackward0", [saved = rec.save(0)](const Tensor& grad, InputGrads& grads) {
      grads[0] = grad * sign(grads.load(saved));
    });
  }
  return out;
}

Tensor sign(const Tensor& x) {
  Tensor out = same_type("sign", Op::Sign, x);
  if (Recorder rec{out, x}) {
    rec.attach("SignBackward0",
               [](const Tensor& grad, InputGrads& grads) { grads[0] = zeros_like(grad); });
  }
  return out;
}

Tensor relu(const Tensor& x) {
  Tensor out = same_type("relu", Op::Relu, x);
  if (Recorder rec{out, x}) rec.attach("ReluBackward0", ReluGradient{rec.save_result()});
  return out;
}

Tensor exp(const Tensor& x) {
  return real_function("exp", "ExpBackward0", Op::Exp, x, Uses::Result,
                       [](const Tensor& grad, const Tensor& y) { return grad * y; });
}

Tensor log(const Tensor& x) {
  return real_function("log", "LogBackward0", Op::Log, x, Uses::Input,
                       [](const Tensor& grad, const Tensor& in) { return grad / in; });
}

Tensor sqrt(const Tensor& x) {
  return real_function("sqrt", "SqrtBackward0", Op::Sqrt, x, Uses::Result,
                       [](const Tensor& grad, const Tensor& y) { return grad / (y * 2); });
}

Tensor sin(const Tensor& x) {
  return real_function("sin", "SinBackward0", Op::Sin, x, Uses::Input,
                       [](const Tensor& grad, const Tensor& in) { return grad * cos(in); });
}

Tensor cos(const Tensor& x) {
  return real_function("cos", "CosBackward0", Op::Cos, x, Uses::Input,
                       [](const Tensor& grad, const Tensor& in) { return grad * -sin(in); });
}

Tensor erf(const Tensor& x) {
  return real_function("erf", "ErfBackward0", Op::Erf, x, Uses::Input,
                       [](const Tensor& grad, const Tensor& in) {
                         return grad * (exp(-(in * in)) * (2 * std::numbers::inv_sqrtpi));
                       });
}

Tensor tanh(const Tensor& x) {
  return real_function(
      "tanh", "TanhBackward0", Op::Tanh, x, Uses::Result, [](const Tensor& grad, const Tensor& y) {
        return grad_mode ? grad * (1 - y * y) : pointwise("tanh", Op::TanhGrad, grad, y);
      });
}

Tensor sigmoid(const Tensor& x) {
  return real_function("sigmoid", "SigmoidBackward0", Op::Sigmoid, x, Uses::Result,
                       [](const Tensor& grad, const Tensor& y) {
                         return grad_mode ? grad * y * (1 - y)
                                          : pointwise("sigmoid", Op::SigmoidGrad, grad, y);
                       });
}

Tensor gelu(const Tensor& x, std::string_view approximate) {
  floating_impl("gelu", x);
  const bool exact = approximate == "none";
  ACCRUE_CHECK(exact || approximate == "tanh",
               "gelu: approximate must be \"none\" or \"tanh\", not \"", approximate, "\".");
  return real_function("gelu", "GeluBackward0", exact ? Op::Gelu : Op::GeluTanh, x, Uses::Input,
                       exact ? gelu_gradient : gelu_tanh_gradient);
}

Tensor Tensor::neg() const { return accrue::neg(*this); }
Tensor Tensor::abs() const { return accrue::abs(*this); }
Tensor Tensor::sign() const { return accrue::sign(*this); }
Tensor Tensor::relu() const { return accrue::relu(*this); }
Tensor Tensor::exp() const { return accrue::exp(*this); }
Tensor Tensor::log() const { return accrue::log(*this); }
Tensor Tensor::sqrt() const { return accrue::sqrt(*this); }
Tensor Tensor::sin() const { return accrue::sin(*this); }
Tensor Tensor::cos() const { return accrue::cos(*this); }
Tensor Tensor::erf() const { return accrue::erf(*this); }
Tensor Tensor::tanh() const { return accrue::tanh(*this); }
Tensor Tensor::sigmoid() const { return accrue::sigmoid(*this); }

}  // namespace accrue
