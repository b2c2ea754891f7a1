// Short formulas of several operands, and tests of each element.
#include <cmath>

#include "runtime/graph/recorder.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/pointwise.h"

namespace accrue {

using namespace detail;

namespace {

/// The type of a result of three operands, which must broadcast.
ScalarType common_type(const char* op, const Tensor& x, const Tensor& a, const Tensor& b) {
  const TensorImpl& first = strided_impl(op, x);
  broadcast_sizes(op, broadcast_sizes(op, first.sizes, strided_impl(op, a).sizes),
                  strided_impl(op, b).sizes);
  const ScalarType type = promote_types(result_type(first, impl(a)), result_type(first, impl(b)));
  ACCRUE_CHECK(type != kBool, op, ": bool tensors are not supported.");
  return type;
}

/// x + blend(value * a). The factor comes first, since a small one may keep the rest in range.
template <class Blend>
Tensor add_blend(const Tensor& x, const Tensor& a, const Scalar& value, ScalarType type,
                 Blend blend) {
  const Tensor wide = a.to(compute_type(type));
  if (!isFloatingType(type) || value.toDouble() == 1) return x.add(blend(wide), value).to(type);
  return (x + blend(wide * value)).to(type);
}

}  // namespace

Tensor Tensor::square() const {
  strided_impl("square", *this);
  return pow(2);
}

Tensor Tensor::lerp(const Tensor& end, const Scalar& weight) const {
  const ScalarType type = floating_impl("lerp", *this).dtype;
  ACCRUE_CHECK(common_type("lerp", *this, end, end) == type && end.dtype() == type,
               "lerp: the ends are ", Describe{*this}, " and ", Describe{end},
               ". Convert them to one type.");
  // From the nearer end, so that a weight of 0 or 1 gives that end exactly.
  const double share = weight.toDouble();
  const Tensor step = widen(end) - widen(*this);
  return (std::abs(share) < 0.5 ? widen(*this).add(step, share) : widen(end).add(step, share - 1))
      .to(type);
}

Tensor Tensor::lerp(const Tensor& end, const Tensor& weight) const {
  const ScalarType type = floating_impl("lerp", *this).dtype;
  ACCRUE_CHECK(common_type("lerp", *this, end, weight) == type && end.dtype() == type,
               "lerp: the operands are ", Describe{*this}, ", ", Describe{end}, " and ",
               Describe{weight}, ". Convert them to one type.");
  const Tensor share = weight.to(compute_type(type));
  const Tensor step = widen(end) - widen(*this);
  return accrue::where(share.abs() < 0.5, *this + share * step, end + (share - 1) * step).to(type);
}

Tensor Tensor::addcmul(const Tensor& a, const Tensor& b, const Scalar& value) const {
  const ScalarType type = common_type("addcmul", *this, a, b);
  return add_blend(*this, a, value, type, [&](const Tensor& x) { return x * b.to(x.dtype()); });
}

Tensor Tensor::addcdiv(const Tensor& a, const Tensor& b, const Scalar& value) const {
  const ScalarType type = common_type("addcdiv", *this, a, b);
  ACCRUE_CHECK(a.is_floating_point() || b.is_floating_point(), "addcdiv: ", Describe{a}, " and ",
               Describe{b}, " are both integers. Convert one.");
  return add_blend(*this, a, value, type, [&](const Tensor& x) { return x / b.to(x.dtype()); });
}

Tensor Tensor::isinf() const {
  strided_impl("isinf", *this);
  return ~(isfinite() | isnan());
}

Tensor Tensor::logical_xor(const Tensor& other) const {
  broadcast_sizes("logical_xor", strided_impl("logical_xor", *this).sizes,
                  strided_impl("logical_xor", other).sizes);
  return ne(0) != other.ne(0);
}

}  // namespace accrue
