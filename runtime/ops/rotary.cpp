// Rotary position embedding.
#include "kernels/families/rows.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/rows.h"
#include "runtime/ops/wide.h"

namespace accrue {

using namespace detail;

namespace {

constexpr const char* kRotary = "rotary_embedding";

bool has_unit_step(const TensorImpl& x) { return x.sizes.back() == 1 || x.strides.back() == 1; }

/// `x` itself, or a copy without history, as `type` and with neighbours along its last dimension.
Tensor with_unit_step(const Tensor& x, ScalarType type) {
  return has_unit_step(impl(x)) && impl(x).dtype == type ? x : packed(kRotary, x, type);
}

Tensor rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, bool inverse) {
  const TensorImpl& self = impl(x);
  const ScalarType wide = compute_type(self.dtype);
  Tensor out = allocate_like(kRotary, self, self.dtype);
  if (!has_unit_step(impl(out))) out = allocate(kRotary, self.sizes, self.dtype, self.device);
  launch(kRotary, Op::Rotary, {operand(out)},
         {operand(with_unit_step(x, self.dtype)), operand(with_unit_step(cos, wide)),
          operand(with_unit_step(sin, wide))},
         kernel::RotaryParams{.inverse = inverse});
  if (Recorder rec{out, x}) {
    rec.attach("RotaryEmbeddingBackward0",
               [cos = rec.save_constant(cos), sin = rec.save_constant(sin), inverse](
                   const Tensor& grad, InputGrads& grads) {
                 grads[0] = rotate(grad, grads.load(cos), grads.load(sin), !inverse);
               });
  }
  return out;
}

}  // namespace

Tensor rotary_embedding(const Tensor& x, const Tensor& cos, const Tensor& sin) {
  const TensorImpl& self = floating_impl(kRotary, x);
  ACCRUE_CHECK(self.rank() > 0 && self.sizes.back() % 2 == 0, kRotary, ": the last size of ",
               Describe{x}, " must be even, since its elements turn in pairs.");
  Shape half = self.sizes;
  half.back() /= 2;
  for (const Tensor* each : {&cos, &sin}) {
    const TensorImpl& angles = floating_impl(kRotary, *each);
    ACCRUE_CHECK(broadcasts_to(angles.sizes, half), kRotary, ": ", each == &cos ? "cos" : "sin",
                 " is ", Describe{*each}, ", which does not broadcast to ", half,
                 ". It holds one angle for each pair of elements of ", Describe{x}, ".");
  }
  if (grad_mode && (needs_grad(cos) || needs_grad(sin))) {
    return composite::rotary(widen(x), cos, sin).to(self.dtype);
  }
  const auto whole_rows = [&](const Tensor& angles) {
    return angles.dim() > 0 && angles.size(-1) == half.back() ? angles : angles.expand(half);
  };
  return rotate(x, whole_rows(cos), whole_rows(sin), false);
}

}  // namespace accrue
