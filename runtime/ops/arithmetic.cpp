// Operations on two operands. Each template serves tensors and numbers alike.
#include "runtime/ops/arithmetic.h"

#include <cmath>

#include "runtime/ops/sparse.h"

namespace accrue {

using namespace detail;

namespace {

template <class T>
constexpr bool kIsTensor = std::is_same_v<T, Tensor>;

bool is_sparse(const Tensor& x) { return x.defined() && impl(x).sparse; }

template <class A, class B>
Tensor add_scaled(const char* op, const A& a, const B& b, const Scalar& alpha, bool negate) {
  if constexpr (kIsTensor<A> && kIsTensor<B>) {
    if (a.defined() && b.defined() && (impl(a).sparse || impl(b).sparse)) [[unlikely]] {
      return add_sparse(op, a, b, negate ? -alpha.toDouble() : alpha.toDouble());
    }
  }
  const auto& first = argument(op, a);
  const auto& second = argument(op, b);
  if (negate) check_subtraction(op, first, second);
  const ScalarType type = result_type(first, second);
  return map(op, Op::Add, type, type, first, second, add_factor(op, type, alpha, negate));
}

template <class A, class B>
Tensor add_or_sub(const char* op, const char* name, const A& a, const B& b, const Scalar& alpha,
                  bool negate) {
  Tensor out = add_scaled(op, a, b, alpha, negate);
  if (Recorder rec{out, a, b}) {
    rec.attach(name, AddGradient{negate ? -alpha.toDouble() : alpha.toDouble()});
  }
  return out;
}

template <class B>
Tensor product_of(const char* name, const Tensor& a, const B& b) {
  Tensor out = is_sparse(a) ? scale_sparse("mul", Op::Mul, a, b) : pointwise("mul", Op::Mul, a, b);
  if (Recorder rec{out, a, b}) {
    rec.attach(name, MulGradient<decltype(keep(rec, true, 1, b))>{rec.save_if(rec.needs(1), 0),
                                                                  keep(rec, rec.needs(0), 1, b)});
  }
  return out;
}

template <class A, class B>
Tensor quotient(const A& a, const B& b) {
  if constexpr (kIsTensor<A>) {
    if (is_sparse(a)) return scale_sparse("div", Op::Div, a, b);
  }
  const auto& first = argument("div", a);
  const auto& second = argument("div", b);
  const ScalarType type = floating(result_type(first, second));
  return map("div", Op::Div, type, type, first, second);
}

template <class A, class B>
Tensor divide(const char* name, const A& a, const B& b) {
  Tensor out = quotient(a, b);
  if (Recorder rec{out, a, b}) {
    using Gradient = DivGradient<decltype(keep(rec, true, 0, a)), decltype(keep(rec, true, 1, b))>;
    rec.attach(name, Gradient{keep(rec, rec.needs(1), 0, a), keep(rec, true, 1, b)});
  }
  return out;
}

template <class Base>
ScalarType power_type(const Base& base, const TensorImpl& exponent) {
  const ScalarType type = result_type(base, exponent);
  ACCRUE_CHECK(type != kBool, "pow: the base and the exponent are both bool. Convert one.");
  return type;
}

Tensor extremum(const char* op, const char* name, Op kernel, const Tensor& a, const Tensor& b) {
  // Kernels compare integers as int64, but one without dimensions may not fit the result's type.
  const ScalarType type = result_type(strided_impl(op, a), strided_impl(op, b));
  const auto fitted = [&](const Tensor& x) {
    return x.dim() == 0 && !isFloatingType(type) ? x.to(type) : x;
  };
  Tensor out = pointwise(op, kernel, fitted(a), fitted(b));
  if (Recorder rec{out, a, b}) {
    rec.attach(name, [kernel, left = rec.save(0), right = rec.save(1)](const Tensor& grad,
                                                                       InputGrads& grads) {
      const Tensor x = grads.load(left);
      const Tensor y = grads.load(right);
      const Tensor share = where(x == y, grad / 2, grad);
      const bool greatest = kernel == Op::Maximum;
      if (grads.needs(0)) grads[0] = where(greatest ? x < y : x > y, 0, share);
      if (grads.needs(1)) grads[1] = where(greatest ? x > y : x < y, 0, share);
    });
  }
  return out;
}

}  // namespace

Tensor add(const Tensor& a, const Tensor& b, const Scalar& alpha) {
  return add_or_sub("add", "AddBackward0", a, b, alpha, false);
}
Tensor add(const Tensor& a, const Scalar& b, const Scalar& alpha) {
  return add_or_sub("add", "AddBackward1", a, b, alpha, false);
}
Tensor sub(const Tensor& a, const Tensor& b, const Scalar& alpha) {
  return add_or_sub("sub", "SubBackward0", a, b, alpha, true);
}
Tensor sub(const Tensor& a, const Scalar& b, const Scalar& alpha) {
  return add_or_sub("sub", "SubBackward1", a, b, alpha, true);
}
Tensor operator-(const Scalar& a, const Tensor& b) {
  return add_or_sub("sub", "RsubBackward1", a.isBoolean() ? Scalar(a.toLong()) : a, b, 1, true);
}

Tensor mul(const Tensor& a, const Tensor& b) {
  return is_sparse(b) ? product_of("MulBackward0", b, a) : product_of("MulBackward0", a, b);
}
Tensor mul(const Tensor& a, const Scalar& b) { return product_of("MulBackward1", a, b); }

Tensor div(const Tensor& a, const Tensor& b) { return divide("DivBackward0", a, b); }
Tensor div(const Tensor& a, const Scalar& b) { return divide("DivBackward1", a, b); }
Tensor operator/(const Scalar& a, const Tensor& b) { return divide("DivBackward0", a, b); }

// The gradients of pow are zero where its formulas give 0 * infinity: for the base where the
// exponent is zero, and for the exponent where the base is zero.

Tensor pow(const Tensor& base, const Scalar& exponent) {
  const ScalarType type = result_type(strided_impl("pow", base), exponent);
  check_fits("pow", exponent, type);
  ACCRUE_CHECK(isFloatingType(type) || exponent.toLong() >= 0, "pow: ", Describe{base},
               " cannot be raised to the negative integer ", exponent, ".");
  Tensor out = pointwise("pow", Op::Pow, base, exponent);
  if (Recorder rec{out, base}) {
    rec.attach("PowBackward0", [saved = rec.save(0), n = exponent.toDouble()](const Tensor& grad,
                                                                              InputGrads& grads) {
      const Tensor x = grads.load(saved);
      grads[0] = n == 0 ? zeros_like(x) : grad * ((n == 2 ? x : pow(x, n - 1)) * n);
    });
  }
  return out;
}

Tensor pow(const Scalar& base, const Tensor& exponent) {
  const TensorImpl& powers = strided_impl("pow", exponent);
  const ScalarType type = power_type(base, powers);
  // Row-major whatever the exponent's layout, as in PyTorch.
  Tensor out = allocate("pow", powers.sizes, type, powers.device);
  map_into("pow", Op::Pow, impl(out), type, base, powers);
  if (Recorder rec{out, exponent}) {
    rec.attach("PowBackward2", [saved = rec.save(0), result = rec.save_result(),
                                b = base.toDouble()](const Tensor& grad, InputGrads& grads) {
      const Tensor slope = grads.load(result) * std::log(b);
      grads[0] = grad * (b == 0 ? where(grads.load(saved) >= 0, 0, slope) : slope);
    });
  }
  return out;
}

Tensor pow(const Tensor& base, const Tensor& exponent) {
  const ScalarType type = power_type(strided_impl("pow", base), strided_impl("pow", exponent));
  Tensor out = map("pow", Op::Pow, type, type, impl(base), impl(exponent));
  if (Recorder rec{out, base, exponent}) {
    rec.attach("PowBackward1", [left = rec.save(0), right = rec.save(1),
                                result = rec.save_result()](const Tensor& grad, InputGrads& grads) {
      const Tensor x = grads.load(left).to(grad.dtype());
      const Tensor n = grads.load(right).to(grad.dtype());
      if (grads.needs(0)) grads[0] = where(n == 0, 0, grad * (n * pow(x, n - 1)));
      if (grads.needs(1)) {
        grads[1] = grad * where((x == 0) * (n >= 0), 0, grads.load(result) * log(x));
      }
    });
  }
  return out;
}

Tensor maximum(const Tensor& a, const Tensor& b) {
  return extremum("maximum", "MaximumBackward0", Op::Maximum, a, b);
}
Tensor minimum(const Tensor& a, const Tensor& b) {
  return extremum("minimum", "MinimumBackward0", Op::Minimum, a, b);
}

Tensor Tensor::add(const Tensor& other, const Scalar& alpha) const {
  return accrue::add(*this, other, alpha);
}
Tensor Tensor::add(const Scalar& other, const Scalar& alpha) const {
  return accrue::add(*this, other, alpha);
}
Tensor Tensor::sub(const Tensor& other, const Scalar& alpha) const {
  return accrue::sub(*this, other, alpha);
}
Tensor Tensor::sub(const Scalar& other, const Scalar& alpha) const {
  return accrue::sub(*this, other, alpha);
}
Tensor Tensor::mul(const Tensor& other) const { return accrue::mul(*this, other); }
Tensor Tensor::mul(const Scalar& other) const { return accrue::mul(*this, other); }
Tensor Tensor::div(const Tensor& other) const { return accrue::div(*this, other); }
Tensor Tensor::div(const Scalar& other) const { return accrue::div(*this, other); }
Tensor Tensor::pow(const Tensor& exponent) const { return accrue::pow(*this, exponent); }
Tensor Tensor::pow(const Scalar& exponent) const { return accrue::pow(*this, exponent); }
Tensor Tensor::max(const Tensor& other) const { return maximum(*this, other); }

}  // namespace accrue
