// Comparing whole tensors, and closeness.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include "runtime/tensor/pointwise.h"

namespace accrue {

using namespace detail;

namespace {

Tensor same_elements(const char* op, const TensorImpl& a, const TensorImpl& b) {
  return map(op, Op::Equal, kBool, result_type(a, b), a, b);
}

Tensor closeness(const char* op, const Tensor& a, const Tensor& b, double rtol, double atol,
                 bool equal_nan) {
  const TensorImpl& first = strided_impl(op, a);
  const TensorImpl& second = strided_impl(op, b);
  ACCRUE_CHECK(first.dtype == second.dtype, op, ": the tensors are ", Describe{a}, " and ",
               Describe{b}, ". Convert them to one type.");
  ACCRUE_CHECK(rtol >= 0 && atol >= 0, op, ": rtol is ", rtol, " and atol is ", atol,
               ". Neither may be negative.");
  const NoGradGuard no_grad;
  // On bool tensors, maximum is "or" and minimum is "and".
  Tensor close = same_elements(op, first, second);
  if (equal_nan) close = maximum(close, minimum(a.isnan(), b.isnan()));
  const ScalarType wide = isFloatingType(first.dtype) ? compute_type(first.dtype) : kFloat64;
  const Tensor reference = b.to(wide);
  const Tensor error = (a.to(wide) - reference).abs();
  const Tensor within = minimum(error.isfinite(), error <= reference.abs() * rtol + atol);
  return maximum(close, within);
}

}  // namespace

bool equal(const Tensor& a, const Tensor& b) {
  const TensorImpl& first = strided_impl("equal", a);
  const TensorImpl& second = strided_impl("equal", b);
  return a.sizes() == b.sizes() && same_elements("equal", first, second).all().item<bool>();
}

bool allclose(const Tensor& a, const Tensor& b, double rtol, double atol, bool equal_nan) {
  return closeness("allclose", a, b, rtol, atol, equal_nan).all().item<bool>();
}

Tensor Tensor::isclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return closeness("isclose", *this, other, rtol, atol, equal_nan);
}

bool Tensor::equal(const Tensor& other) const { return accrue::equal(*this, other); }

bool Tensor::allclose(const Tensor& other, double rtol, double atol, bool equal_nan) const {
  return accrue::allclose(*this, other, rtol, atol, equal_nan);
}

}  // namespace accrue
