// What the arithmetic operations share with their in-place forms: checks and gradients.
#pragma once

#include <accrue/ops.h>

#include "runtime/graph/recorder.h"
#include "runtime/tensor/pointwise.h"

namespace accrue::detail {

/// The parameter of Op::Add, for a sum of type `type` that is a difference if `negate`.
inline kernel::Value add_factor(const char* op, ScalarType type, const Scalar& alpha, bool negate) {
  if (isFloatingType(type)) return real(negate ? -alpha.toDouble() : alpha.toDouble());
  ACCRUE_CHECK(!alpha.isFloatingPoint(), op, ": alpha is ", alpha, ", but the result is ", type,
               ". Use an integer, or convert the tensors.");
  ACCRUE_CHECK(!negate || type != kBool, op, ": bool tensors cannot be subtracted. Use ne().");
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
