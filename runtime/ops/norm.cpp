// Vector norms.
#include <accrue/grad_mode.h>

#include <cmath>

#include "runtime/graph/recorder.h"
#include "runtime/ops/reduced_dims.h"
#include "runtime/ops/wide.h"

namespace accrue {
namespace detail {
namespace {

constexpr const char* kNorm = "norm";

Tensor norm_values(const Tensor& x, double p, const ReducedDims& over) {
  const TensorImpl& self = impl(x);
  const ScalarType type = self.dtype;
  if (p == 2) return over.norm(kNorm, self);

  const NoGradGuard no_grad;
  if (p == 0) return over.sum(kNorm, impl(x != 0), type);
  const Tensor size = x.abs();
  if (p == 1) return over.sum(kNorm, impl(size), type);
  if (std::isinf(p)) {
    const Tensor none;
    Tensor out = over.allocate(kNorm, type, self.device);
    over.run(kNorm, Op::Max, {&out, &none}, impl(p > 0 ? size : -size), type);
    return p > 0 ? out : -out;
  }
  return over.sum(kNorm, impl(widen(size).pow(p)), compute_type(type)).pow(1 / p).to(type);
}

Tensor norm_gradient(const Tensor& grad, const Tensor& x, const Tensor& norm, double p,
                     const ReducedDims& over) {
  if (p == 1) return x.sign() * over.align(grad);
  if (std::isinf(p)) return x.sign() * share_among_ties(kNorm, over, grad, x.abs(), norm);

  // Dividing by infinity in place of zero makes derivatives of every order zero there.
  const Tensor ratio = widen(x) / over.align(where(norm == 0, HUGE_VAL, norm));
  if (p == 2) return ratio * over.align(grad);
  return ratio.sign() * where(ratio == 0, 1, ratio.abs()).pow(p - 1) * over.align(grad);
}

Tensor norm_of(const char* node, const Tensor& x, double p, IntArrayRef dims, bool keepdim) {
  ReducedDims over(kNorm, floating_impl(kNorm, x).sizes, dims, keepdim);
  ACCRUE_CHECK(over.length() > 0 || (p >= 0 && !std::isinf(p)), "norm: no elements have a ", p,
               "-norm, and ", Describe{x}, " is empty along the dimensions to reduce.");
  Tensor out = norm_values(x, p, over);
  if (Recorder rec{out, x}) {
    rec.attach(node, [input = rec.save(0), result = rec.save_result(), over = std::move(over), p](
                         const Tensor& grad, InputGrads& grads) {
      if (p != 0) grads[0] = norm_gradient(grad, grads.load(input), grads.load(result), p, over);
    });
  }
  return out;
}

}  // namespace
}  // namespace detail

Tensor Tensor::norm(const Scalar& p) const {
  return detail::norm_of("NormBackward0", *this, p.toDouble(), {}, false);
}

Tensor Tensor::norm(const Scalar& p, IntArrayRef dims, bool keepdim) const {
  return detail::norm_of("NormBackward1", *this, p.toDouble(), dims, keepdim);
}

}  // namespace accrue
