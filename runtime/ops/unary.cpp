// Functions of each element.
#include <numbers>

#include "runtime/ops/arithmetic.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"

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

/// A fused function: kernel(x), with the gradient gradient_kernel(grad, x). `composite` defines it.
Tensor fused_function(const char* op, const char* name, Op kernel, Op gradient_kernel,
                      Tensor (*composite)(const Tensor&), const Tensor& x) {
  const TensorImpl& self = floating_impl(op, x);
  Tensor out = map(op, kernel, self.dtype, self.dtype, self);
  if (Recorder rec{out, x}) {
    rec.attach(name, [=, saved = rec.save(0)](const Tensor& grad, InputGrads& grads) {
      const Tensor input = grads.load(saved);
      if (grad_mode) {
        differentiate(grad, grads, input, [&](TensorList in) { return composite(in[0]); });
      } else {
        grads[0] = pointwise(op, gradient_kernel, grad, input);
      }
    });
  }
  return out;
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
  if (approximate == "none") {
    return fused_function("gelu", "GeluBackward0", Op::Gelu, Op::GeluGrad, composite::gelu, x);
  }
  ACCRUE_CHECK(approximate == "tanh", "gelu: approximate must be \"none\" or \"tanh\", not \"",
               approximate, "\".");
  return fused_function("gelu", "GeluBackward0", Op::GeluTanh, Op::GeluTanhGrad,
                        composite::gelu_tanh, x);
}

Tensor silu(const Tensor& x) {
  return fused_function("silu", "SiluBackward0", Op::Silu, Op::SiluGrad, composite::silu, x);
}

Tensor swiglu(const Tensor& gate, const Tensor& x) {
  static constexpr const char* kOp = "swiglu";
  const ScalarType type = result_type(floating_impl(kOp, gate), floating_impl(kOp, x));
  Tensor out = map(kOp, Op::Swiglu, type, type, impl(gate), impl(x));
  if (Recorder rec{out, gate, x}) {
    rec.attach(
        "SwigluBackward0", [type, saved_gate = rec.save(0), saved_x = rec.save_if(rec.needs(0), 1)](
                               const Tensor& grad, InputGrads& grads) {
          const Tensor first = grads.load(saved_gate);
          const Tensor second = grads.load(saved_x);
          if (grads.needs(0) && grad_mode) {
            return differentiate(grad, grads, {first, second},
                                 [](TensorList in) { return composite::silu(in[0]) * in[1]; });
          }
          if (grads.needs(0)) {
            grads[0] = map(kOp, Op::SwigluGrad, type, type, impl(grad), impl(first), impl(second));
          }
          if (grads.needs(1)) grads[1] = swiglu(first, grad);
        });
  }
  return out;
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
