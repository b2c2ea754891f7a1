// What the arithmetic operations share with their in-place forms: checks and gradients.
#pragma once

#include <accrue/ops.h>

#include <cmath>

#include "runtime/graph/recorder.h"
#include "runtime/tensor/pointwise.h"

namespace accrue::detail {

/// A number that a uint8 operation uses as a uint8. A negative one wraps around.
inline void check_byte(const char* op, const Scalar& value, ScalarType type) {
  ACCRUE_CHECK(type != kUInt8 || std::abs(value.toDouble()) <= UINT8_MAX, op, ": ", value,
               " does not fit uint8.");
}

inline bool is_bool(const TensorImpl& operand) { return operand.dtype == kBool; }
inline bool is_bool(const Scalar& operand) { return operand.isBoolean(); }

template <class A, class B>
void check_subtraction(const char* op, const A& a, const B& b) {
  ACCRUE_CHECK(!is_bool(a) && !is_bool(b), op,
               ": an operand is bool, which has no subtraction. Use ne() or logical_not(), or "
               "convert it.");
}

/// The parameter of Op::Add, for a sum of type `type` that is a difference if `negate`.
inline kernel::Value add_factor(const char* op, ScalarType type, const Scalar& alpha, bool negate) {
  ACCRUE_CHECK(!alpha.isBoolean() || type == kBool, op, ": alpha is bool, but the result is ", type,
               ".");
  if (isFloatingType(type)) return real(negate ? -alpha.toDouble() : alpha.toDouble());
  ACCRUE_CHECK(!alpha.isFloatingPoint(), op, ": alpha is ", alpha, ", but the result is ", type,
               ". Use an integer, or convert the tensors.");
  check_byte(op, alpha, type);
  const auto factor = static_cast<std::uint64_t>(alpha.toLong());
  return integer(static_cast<std::int64_t>(negate ? -factor : factor));
}

/// An operand as a formula keeps it: a tensor is saved if it will be needed, and a number copied.
inline SavedTensor keep(Recorder& rec, bool needed, std::uint32_t i, const Tensor& /*operand*/) {
  return rec.save_if(needed, i);
}
inline Scalar keep(Recorder& /*rec*/, bool /*needed*/, std::uint32_t /*i*/, const Scalar& operand) {
  return operand;
}
inline Tensor recall(InputGrads& grads, const SavedTensor& kept) { return grads.load(kept); }
inline const Scalar& recall(InputGrads& /*grads*/, const Scalar& kept) { return kept; }

/// Of a + factor * b.
struct AddGradient {
  void operator()(Tensor& grad, InputGrads& grads) const {
    if (grads.needs(1)) grads[1] = factor == 1 ? grad : grad * factor;
    if (grads.needs(0)) grads[0] = std::move(grad);
  }

  double factor;
};

template <class Kept>
struct MulGradient {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    if (grads.needs(0)) grads[0] = grad * recall(grads, b);
    if (grads.needs(1)) grads[1] = grad * recall(grads, a);
  }

  SavedTensor a;
  Kept b;
};

template <class KeptA, class KeptB>
struct DivGradient {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const auto& divisor = recall(grads, b);
    if (grads.needs(0)) grads[0] = grad / divisor;
    if constexpr (std::is_same_v<KeptB, SavedTensor>) {
      // Dividing twice overflows later than squaring the divisor would.
      if (grads.needs(1)) grads[1] = -grad * (recall(grads, a) / divisor / divisor);
    }
  }

  KeptA a;
  KeptB b;
};

struct ReluGradient {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const Tensor y = grads.load(result);
    grads[0] = grad_mode ? where(y <= 0, 0, grad) : pointwise("relu", Op::ReluGrad, grad, y);
  }

  SavedTensor result;
};

}  // namespace accrue::detail
