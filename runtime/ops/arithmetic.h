// What the arithmetic operations share with their in-place forms: checks and gradients.
#pragma once

#include <accrue/ops.h>

#include <cmath>

#include "runtime/graph/recorder.h"
#include "runtime/tensor/integer_range.h"
#include "runtime/tensor/pointwise.h"

namespace accrue::detail {

/// A number that an operation converts to `type`. For uint8, a negative one wraps around.
inline void check_fits(const char* op, const Scalar& value, ScalarType type) {
  if (!is_narrow_integer(type)) return;
  const auto [least, most] = integer_range(type);
  const std::int64_t number = value.toLong();
  ACCRUE_CHECK(number >= (type == kUInt8 ? -most : least) && number <= most, op, ": ", value,
               " does not fit ", type, ".");
}

inline bool is_bool(const TensorImpl& operand) { return operand.dtype == kBool; }
inline bool is_bool(const Scalar& operand) { return operand.isBoolean(); }

template <class A, class B>
void check_subtraction(const char* op, const A& a, const B& b) {
  ACCRUE_CHECK(!is_bool(a) && !is_bool(b), op,
               ": an operand is bool, which has no subtraction. Use ne() or logical_not(), or "
               "convert it.");
}

/// The last input of Op::Add, for a sum of type `type` that is a difference if `negate`.
inline Scalar add_factor(const char* op, ScalarType type, const Scalar& alpha, bool negate) {
  ACCRUE_CHECK(!alpha.isBoolean() || type == kBool, op, ": alpha is bool, but the result is ", type,
               ".");
  if (isFloatingType(type)) return negate ? -alpha.toDouble() : alpha.toDouble();
  ACCRUE_CHECK(!alpha.isFloatingPoint(), op, ": alpha is ", alpha, ", but the result is ", type,
               ". Use an integer, or convert the tensors.");
  check_fits(op, alpha, type);
  const auto factor = static_cast<std::uint64_t>(alpha.toLong());
  return static_cast<std::int64_t>(negate ? -factor : factor);
}

/// An operand as a formula keeps it: a tensor is saved if it will be needed, and a number copied.
inline SavedTensor keep(Recorder& rec, bool needed, std::uint32_t i, const Tensor& /*operand*/) {
  return rec.save_if(needed, i);
}
inline Scalar keep(Recorder& /*rec*/, bool /*needed*/, std::uint32_t /*i*/, const Scalar& operand) {
  return operand;
}
inline const Tensor& recall(InputGrads& grads, const SavedTensor& kept, Tensor& spare) {
  return grads.borrow(kept, spare);
}
inline const Scalar& recall(InputGrads& /*grads*/, const Scalar& kept, Tensor& /*spare*/) {
  return kept;
}

/// Whether a map of `grad` and `other` has the type and sizes of `grad`, and can be written over
/// it.
inline bool maps_onto(const TensorImpl& grad, const Tensor& other) {
  if (!other.defined()) return false;
  const TensorImpl& input = impl(other);
  return !input.sparse && input.dtype == grad.dtype && is_like(grad, input) &&
         input.storage->owned();
}
inline bool maps_onto(const TensorImpl& /*grad*/, const Scalar& /*other*/) { return true; }

/// For a formula's last use of its gradient: grad = kernel(grad, other), in the same memory.
/// Returns false, having done nothing, if anyone could tell. On a device, finding that out costs
/// more than it saves.
template <class Other>
bool try_overwrite(const char* op, Op kernel, const Tensor& grad, const Other& other) {
  const TensorImpl& self = impl(grad);
  if (grad_mode || !self.device.is_cpu() || !self.dense || self.requires_grad() ||
      self.base.defined() || !maps_onto(self, other) || sharing(grad) != Sharing::None) {
    return false;
  }
  map_into(op, kernel, self, self.dtype, self, argument(op, other));
  return true;
}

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
  void operator()(Tensor& grad, InputGrads& grads) const {
    Tensor spare;
    if (grads.needs(1)) {
      if (grads.needs(0)) grads[0] = grad * recall(grads, b, spare);
      grads[1] = last_product(grad, recall(grads, a, spare));
    } else if (grads.needs(0)) {
      grads[0] = last_product(grad, recall(grads, b, spare));
    }
  }

  template <class Factor>
  static Tensor last_product(Tensor& grad, const Factor& factor) {
    return try_overwrite("mul", Op::Mul, grad, factor) ? std::move(grad) : grad * factor;
  }

  SavedTensor a;
  Kept b;
};

template <class KeptA, class KeptB>
struct DivGradient {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    Tensor spares[2];
    const auto& divisor = recall(grads, b, spares[1]);
    if (grads.needs(0)) grads[0] = grad / divisor;
    if constexpr (std::is_same_v<KeptB, SavedTensor>) {
      // Dividing twice overflows later than squaring the divisor would.
      if (grads.needs(1)) grads[1] = -grad * (recall(grads, a, spares[0]) / divisor / divisor);
    }
  }

  KeptA a;
  KeptB b;
};

struct ReluGradient {
  void operator()(Tensor& grad, InputGrads& grads) const {
    Tensor spare;
    const Tensor& y = grads.borrow(result, spare);
    if (try_overwrite("relu", Op::ReluGrad, grad, y)) {
      grads[0] = std::move(grad);
    } else {
      grads[0] = grad_mode ? where(y <= 0, 0, grad) : pointwise("relu", Op::ReluGrad, grad, y);
    }
  }

  SavedTensor result;
};

}  // namespace accrue::detail
