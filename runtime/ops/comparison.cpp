// Comparisons, and choosing by their results.
#include "runtime/ops/arithmetic.h"

namespace accrue {

using namespace detail;

namespace {

// An operand is rounded to the common type before it is compared, so that a half-precision 0.1
// equals 0.1. The kernel's own conversion only goes as far as float32.

Scalar rounded(const Scalar& value, ScalarType type) {
  if (type == kFloat16) return value.to<Half>();
  return type == kBFloat16 ? Scalar(value.to<BFloat16>()) : value;
}

Tensor rounded(const Tensor& value, ScalarType type) {
  const bool narrows = (type == kFloat16 || type == kBFloat16) && value.dtype() != type;
  return narrows ? duplicate("compare", value, type) : value;
}

enum class Order { AsGiven, Swapped };

template <class B>
Tensor compare(const char* op, Op kernel, const Tensor& a, const B& b,
               Order order = Order::AsGiven) {
  const ScalarType type = result_type(argument(op, a), argument(op, b));
  const Tensor left = rounded(a, type);
  const B right = rounded(b, type);
  const auto& first = argument(op, left);
  const auto& second = argument(op, right);
  if (order == Order::AsGiven) return map(op, kernel, kBool, type, first, second);
  // `a` decides the layout even where the kernel takes it second.
  Tensor out = allocate_broadcast(op, kBool, first, second);
  map_into(op, kernel, impl(out), type, second, first);
  return out;
}

const Tensor& checked_bool(const char* op, const Tensor& x) {
  ACCRUE_CHECK(strided_impl(op, x).dtype == kBool, op, ": needs bool tensors, not ", Describe{x},
               ".");
  return x;
}

template <class A, class B>
Tensor choose(const Tensor& condition, const A& a, const B& b) {
  constexpr const char* kOp = "where";
  const TensorImpl& mask = strided_impl(kOp, condition);
  ACCRUE_CHECK(mask.dtype == kBool, kOp, ": the condition must be bool, not ", Describe{condition},
               ".");
  const ScalarType type = result_type(argument(kOp, a), argument(kOp, b));
  if constexpr (std::is_same_v<A, Scalar>) check_fits(kOp, a, type);
  if constexpr (std::is_same_v<B, Scalar>) check_fits(kOp, b, type);
  Tensor out = map(kOp, Op::Where, type, type, mask, argument(kOp, a), argument(kOp, b));
  if (Recorder rec{out, a, b}) {
    Node& node = rec.attach("WhereBackward0", [saved = rec.save_constant(condition)](
                                                  const Tensor& grad, InputGrads& grads) {
      const Tensor chosen = grads.load(saved);
      if (grads.needs(0)) grads[0] = where(chosen, grad, 0);
      if (grads.needs(1)) grads[1] = where(chosen, 0, grad);
    });
    state(node).reads_data = true;  // The condition.
  }
  return out;
}

}  // namespace

Tensor Tensor::eq(const Tensor& other) const { return compare("eq", Op::Equal, *this, other); }
Tensor Tensor::eq(const Scalar& other) const { return compare("eq", Op::Equal, *this, other); }
Tensor Tensor::ne(const Tensor& other) const { return compare("ne", Op::NotEqual, *this, other); }
Tensor Tensor::ne(const Scalar& other) const { return compare("ne", Op::NotEqual, *this, other); }
Tensor Tensor::lt(const Tensor& other) const { return compare("lt", Op::Less, *this, other); }
Tensor Tensor::lt(const Scalar& other) const { return compare("lt", Op::Less, *this, other); }
Tensor Tensor::le(const Tensor& other) const { return compare("le", Op::LessEqual, *this, other); }
Tensor Tensor::le(const Scalar& other) const { return compare("le", Op::LessEqual, *this, other); }
Tensor Tensor::gt(const Tensor& other) const {
  return compare("gt", Op::Less, *this, other, Order::Swapped);
}
Tensor Tensor::gt(const Scalar& other) const {
  return compare("gt", Op::Less, *this, other, Order::Swapped);
}
Tensor Tensor::ge(const Tensor& other) const {
  return compare("ge", Op::LessEqual, *this, other, Order::Swapped);
}
Tensor Tensor::ge(const Scalar& other) const {
  return compare("ge", Op::LessEqual, *this, other, Order::Swapped);
}

Tensor Tensor::isnan() const { return compare("isnan", Op::NotEqual, *this, *this); }

Tensor Tensor::logical_and(const Tensor& other) const {
  return pointwise("logical_and", Op::Minimum, ne(0), other.ne(0));
}

Tensor Tensor::logical_or(const Tensor& other) const {
  return pointwise("logical_or", Op::Maximum, ne(0), other.ne(0));
}

Tensor operator&(const Tensor& a, const Tensor& b) {
  return checked_bool("operator&", a).logical_and(checked_bool("operator&", b));
}

Tensor operator|(const Tensor& a, const Tensor& b) {
  return checked_bool("operator|", a).logical_or(checked_bool("operator|", b));
}

Tensor operator~(const Tensor& x) { return checked_bool("operator~", x).logical_not(); }

Tensor Tensor::isfinite() const {
  const TensorImpl& self = strided_impl("isfinite", *this);
  return map("isfinite", Op::IsFinite, kBool, self.dtype, self);
}

Tensor where(const Tensor& condition, const Tensor& a, const Tensor& b) {
  return choose(condition, a, b);
}
Tensor where(const Tensor& condition, const Tensor& a, const Scalar& b) {
  return choose(condition, a, b);
}
Tensor where(const Tensor& condition, const Scalar& a, const Tensor& b) {
  return choose(condition, a, b);
}
Tensor where(const Tensor& condition, const Scalar& a, const Scalar& b) {
  return choose(condition, a, b);
}
Tensor Tensor::where(const Tensor& condition, const Tensor& other) const {
  return choose(condition, *this, other);
}
Tensor Tensor::where(const Tensor& condition, const Scalar& other) const {
  return choose(condition, *this, other);
}

}  // namespace accrue
