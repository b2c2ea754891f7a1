// In-place forms that have no kernel of their own: they compute a result, and then take it over.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include "runtime/graph/in_place.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/internal.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

Tensor& detail::assign(const char* op, const Tensor& self,
                       FunctionRef<Tensor(const Tensor&)> compute) {
  const TensorImpl& target = writable_impl(op, self, nullptr);
  // What the graph saves of the old values must outlast the write.
  const Tensor result = compute(grad_mode ? self.clone() : self);
  ACCRUE_CHECK(result.sizes() == target.sizes, op, ": the result has shape ", result.sizes(),
               ", but the destination ", target.sizes, ".");
  ACCRUE_CHECK(category(result.dtype()) <= category(target.dtype), op, ": the result is ",
               result.dtype(), ", which cannot be stored in ", target.dtype,
               ". Use the out-of-place operation.");
  writable_impl(op, self, &result);
  return self.copy_(result);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are lists in parentheses.
#define ACCRUE_IN_PLACE(name, parameters, arguments)                                    \
  Tensor& Tensor::name##_ parameters const {                                            \
    return assign(#name "_", *this, [&](const Tensor& x) { return x.name arguments; }); \
  }
// NOLINTEND(bugprone-macro-parentheses)
// clang-format off
ACCRUE_IN_PLACE(neg, (), ())
ACCRUE_IN_PLACE(abs, (), ())
ACCRUE_IN_PLACE(sign, (), ())
ACCRUE_IN_PLACE(exp, (), ())
ACCRUE_IN_PLACE(log, (), ())
ACCRUE_IN_PLACE(sqrt, (), ())
ACCRUE_IN_PLACE(sin, (), ())
ACCRUE_IN_PLACE(cos, (), ())
ACCRUE_IN_PLACE(tanh, (), ())
ACCRUE_IN_PLACE(sigmoid, (), ())
ACCRUE_IN_PLACE(square, (), ())
ACCRUE_IN_PLACE(reciprocal, (), ())
ACCRUE_IN_PLACE(rsqrt, (), ())
ACCRUE_IN_PLACE(log1p, (), ())
ACCRUE_IN_PLACE(floor, (), ())
ACCRUE_IN_PLACE(ceil, (), ())
ACCRUE_IN_PLACE(round, (), ())
ACCRUE_IN_PLACE(pow, (const Tensor& exponent), (exponent))
ACCRUE_IN_PLACE(pow, (const Scalar& exponent), (exponent))
ACCRUE_IN_PLACE(clamp, (const std::optional<Scalar>& min, const std::optional<Scalar>& max), (min, max))
ACCRUE_IN_PLACE(clamp, (const std::optional<Tensor>& min, const std::optional<Tensor>& max), (min, max))
ACCRUE_IN_PLACE(clamp_min, (const Scalar& min), (min))
ACCRUE_IN_PLACE(clamp_max, (const Scalar& max), (max))
ACCRUE_IN_PLACE(masked_fill, (const Tensor& mask, const Scalar& value), (mask, value))
ACCRUE_IN_PLACE(masked_fill, (const Tensor& mask, const Tensor& value), (mask, value))
ACCRUE_IN_PLACE(lerp, (const Tensor& end, const Scalar& weight), (end, weight))
ACCRUE_IN_PLACE(addcmul, (const Tensor& a, const Tensor& b, const Scalar& value), (a, b, value))
ACCRUE_IN_PLACE(addcdiv, (const Tensor& a, const Tensor& b, const Scalar& value), (a, b, value))
ACCRUE_IN_PLACE(eq, (const Tensor& other), (other))
ACCRUE_IN_PLACE(eq, (const Scalar& other), (other))
ACCRUE_IN_PLACE(tril, (std::int64_t diagonal), (diagonal))
ACCRUE_IN_PLACE(triu, (std::int64_t diagonal), (diagonal))
#undef ACCRUE_IN_PLACE
// clang-format on

namespace {

/// Gives `self` the shape and strides of `view(self)`. `undo` takes a gradient back.
template <class View, class Undo>
Tensor& change_shape(const char* op, const char* name, const Tensor& self, View view,
                     const Undo& undo) {
  TensorImpl& target = strided_impl(op, self);
  const Tensor reshaped = view(self.detach());
  const bool has_history = refresh_view(self).grad_fn != nullptr;
  // Even with grad mode off, a history must lead to the new shape.
  const AutoGradMode mode(grad_mode || has_history);
  if (target.requires_grad()) writable_impl(op, self, nullptr);
  if (target.wants_grad) {
    self.set_data(reshaped);
  } else {
    Recorder rec{self, self};
    assign_data(target, impl(reshaped));
    if (rec) {
      rec.attach_in_place(name,
                          [undo](const Tensor& grad, InputGrads& grads) { grads[0] = undo(grad); });
    }
  }
  target.storage->bump_version();
  return const_cast<Tensor&>(self);
}

template <class View>
Tensor& regroup_in_place(const char* op, const char* name, const Tensor& self, View view) {
  return change_shape(
      op, name, self, view,
      [sizes = strided_impl(op, self).sizes](const Tensor& grad) { return grad.reshape(sizes); });
}

Tensor& write_out(const char* op, Tensor& out, const Tensor& result) {
  ACCRUE_CHECK(!grad_mode || !(needs_grad(result) || needs_grad(out)), op,
               ": it has no gradient, but an argument requires grad. Use the form without _out.");
  const Tensor target = strided_impl(op, out).count == 0 ? out.new_empty(result.sizes()) : out;
  assign(op, target, [&](const Tensor& /*old*/) { return result; });
  if (!target.is_same(out)) out.set_data(target);
  return out;
}

}  // namespace

Tensor& add_out(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha) {
  return write_out("add_out", out, add(a, b, alpha));
}
Tensor& sub_out(Tensor& out, const Tensor& a, const Tensor& b, const Scalar& alpha) {
  return write_out("sub_out", out, sub(a, b, alpha));
}
Tensor& mul_out(Tensor& out, const Tensor& a, const Tensor& b) {
  return write_out("mul_out", out, mul(a, b));
}
Tensor& div_out(Tensor& out, const Tensor& a, const Tensor& b) {
  return write_out("div_out", out, div(a, b));
}
Tensor& mm_out(Tensor& out, const Tensor& a, const Tensor& b) {
  return write_out("mm_out", out, mm(a, b));
}
Tensor& matmul_out(Tensor& out, const Tensor& a, const Tensor& b) {
  return write_out("matmul_out", out, matmul(a, b));
}

Tensor& Tensor::squeeze_() const {
  return regroup_in_place("squeeze_", "SqueezeBackward3", *this,
                          [](const Tensor& x) { return x.squeeze(); });
}

Tensor& Tensor::squeeze_(std::int64_t dim) const {
  return regroup_in_place("squeeze_", "SqueezeBackward4", *this,
                          [=](const Tensor& x) { return x.squeeze(dim); });
}

Tensor& Tensor::unsqueeze_(std::int64_t dim) const {
  return regroup_in_place("unsqueeze_", "UnsqueezeBackward1", *this,
                          [=](const Tensor& x) { return x.unsqueeze(dim); });
}

Tensor& Tensor::transpose_(std::int64_t dim0, std::int64_t dim1) const {
  const auto swap = [=](const Tensor& x) { return x.transpose(dim0, dim1); };
  return change_shape("transpose_", "TransposeBackward1", *this, swap, swap);
}

Tensor& Tensor::t_() const {
  const auto swap = [](const Tensor& x) { return x.t(); };
  return change_shape("t_", "TBackward1", *this, swap, swap);
}

}  // namespace accrue
