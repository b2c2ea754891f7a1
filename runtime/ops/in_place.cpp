// Operations that overwrite a tensor. Each checks, then writes, then rewrites the history.
#include "runtime/graph/in_place.h"

#include "runtime/ops/arithmetic.h"
#include "runtime/ops/sparse.h"

namespace accrue {

using namespace detail;

namespace {

const Tensor* as_tensor(const Tensor& x) { return &x; }
const Tensor* as_tensor(const Scalar& /*x*/) { return nullptr; }

/// The handle is const, but not the elements.
Tensor& changed(const Tensor& self) {
  impl(self).storage->bump_version();
  return const_cast<Tensor&>(self);
}

/// A sparse tensor that `op` is about to change.
const Tensor& writable_sparse(const char* op, const Tensor& self, const Tensor* source) {
  ACCRUE_CHECK(!grad_mode || !(needs_grad(self) || (source && needs_grad(*source))), op, ": ",
               Describe{self},
               " cannot be changed in place while gradients are recorded. Use a NoGradGuard, or "
               "the out-of-place operation.");
  return self;
}

/// An operand that can be read while `self` is written: `other`, or a copy of it in `spare`. If it
/// is `saved`, it must also outlast the write.
const Tensor& readable(const char* op, const TensorImpl& self, const Tensor& other, Tensor& spare,
                       bool saved = false) {
  const TensorImpl& source = strided_impl(op, other);
  const bool same_sizes = IntArrayRef(source.sizes) == self.sizes;
  ACCRUE_CHECK(same_sizes || broadcasts_to(source.sizes, self.sizes), op, ": shape ", source.sizes,
               " does not broadcast to the destination's shape ", self.sizes, ".");
  const bool shared = source.storage == self.storage;
  if (!shared && source.storage->owned() && self.storage->owned()) [[likely]]
    return other;
  const bool same_elements = same_sizes && source.data == self.data && source.dtype == self.dtype &&
                             same_layout(self.sizes, self.strides, source.strides);
  const bool overlaps = may_overlap(self, source);
  const bool unsafe = saved ? shared || overlaps : overlaps && !same_elements;
  return unsafe ? spare = other.clone() : other;
}

const Scalar& readable(const char* /*op*/, const TensorImpl& /*self*/, const Scalar& other,
                       Tensor& /*spare*/, bool /*saved*/ = false) {
  return other;
}

void check_castable(const char* op, ScalarType result, const TensorImpl& self) {
  ACCRUE_CHECK(category(result) <= category(self.dtype), op, ": the result is ", result,
               ", which cannot be stored in ", self.dtype, ". Use the out-of-place operation.");
}

template <class Other>
Tensor& add_in_place(const char* op, const char* name, const Tensor& self, const Other& other,
                     const Scalar& alpha, bool negate) {
  const double factor = negate ? -alpha.toDouble() : alpha.toDouble();
  const Tensor* source = as_tensor(other);
  Tensor spare;
  if (source && defined_impl(op, *source).sparse) [[unlikely]] {
    if (self.is_sparse()) {
      writable_sparse(op, self, source);
    } else {
      check_castable(op, source->dtype(), writable_impl(op, self, source));
    }
    add_sparse_into(op, self, *source, factor);
  } else {
    const TensorImpl& target = writable_impl(op, self, source);
    const auto& term = argument(op, readable(op, target, other, spare));
    if (negate) check_subtraction(op, target, term);
    const ScalarType type = result_type(target, term);
    check_castable(op, type, target);
    map_into(op, Op::Add, target, type, target, term, add_factor(op, type, alpha, negate));
  }
  if (Recorder rec{self, self, other}) rec.attach_in_place(name, AddGradient{factor});
  return changed(self);
}

template <Op kKernel, class Other>
Tensor& scale_in_place(const char* op, const char* name, const Tensor& self, const Other& other) {
  if (self.is_sparse()) {
    const Tensor& values = impl(writable_sparse(op, self, as_tensor(other))).sparse->values;
    const Tensor scaled = scale_sparse(op, kKernel, self, other);
    // Written through where possible, so that a detached handle changes the original too.
    if (impl(values).dense) {
      copy(op, changed(values), impl(scaled).sparse->values);
    } else {
      assign_rows(op, self, scaled);
    }
    return changed(self);
  }
  const TensorImpl& target = writable_impl(op, self, as_tensor(other));
  Tensor spare;
  const Other& factor =
      readable(op, target, other, spare, static_cast<bool>(Recorder{self, self, other}));
  ScalarType type = result_type(target, argument(op, factor));
  if (kKernel == Op::Div) type = floating(type);
  check_castable(op, type, target);

  Recorder rec{self, self, factor};
  const Tensor before = rec && rec.needs(1) ? duplicate(op, self, target.dtype) : Tensor();
  map_into(op, kKernel, target, type, target, argument(op, factor));
  if (rec) {
    using Kept = decltype(keep(rec, true, 1, factor));
    if constexpr (kKernel == Op::Mul) {
      rec.attach_in_place(
          name, MulGradient<Kept>{rec.save_as(0, before), keep(rec, rec.needs(0), 1, factor)});
    } else {
      rec.attach_in_place(
          name, DivGradient<SavedTensor, Kept>{rec.save_as(0, before), keep(rec, true, 1, factor)});
    }
  }
  return changed(self);
}

/// Records that the old value of `self` is gone, and that the new one is that of `source`.
template <class Source>
Tensor& overwritten(const char* name, const Tensor& self, const Source& source) {
  if (Recorder rec{self, self, source}) {
    const Tensor* origin = as_tensor(source);
    rec.attach_in_place(
        name, [home = (origin ? *origin : self).device()](const Tensor& grad, InputGrads& grads) {
          if (grads.needs(0)) grads[0] = zeros_like(grad);
          if (grads.needs(1)) grads[1] = grad.to(home);
        });
  }
  return changed(self);
}

Tensor& fill_with(const char* op, const char* name, const Tensor& self, const Scalar& value) {
  writable_impl(op, self, nullptr);
  fill(op, self, value);
  return overwritten(name, self, value);
}

Tensor& copy_from(const char* op, const char* name, const Tensor& self, const Tensor& source) {
  Tensor spare;
  copy(op, self, readable(op, writable_impl(op, self, &source), source, spare));
  return overwritten(name, self, source);
}

}  // namespace

Tensor& Tensor::add_(const Tensor& other, const Scalar& alpha) const {
  return add_in_place("add_", "AddBackward0", *this, other, alpha, false);
}
Tensor& Tensor::add_(const Scalar& other, const Scalar& alpha) const {
  return add_in_place("add_", "AddBackward1", *this, other, alpha, false);
}
Tensor& Tensor::sub_(const Tensor& other, const Scalar& alpha) const {
  return add_in_place("sub_", "SubBackward0", *this, other, alpha, true);
}
Tensor& Tensor::sub_(const Scalar& other, const Scalar& alpha) const {
  return add_in_place("sub_", "SubBackward1", *this, other, alpha, true);
}

Tensor& Tensor::mul_(const Tensor& other) const {
  return scale_in_place<Op::Mul>("mul_", "MulBackward0", *this, other);
}
Tensor& Tensor::mul_(const Scalar& other) const {
  return scale_in_place<Op::Mul>("mul_", "MulBackward1", *this, other);
}
Tensor& Tensor::div_(const Tensor& other) const {
  return scale_in_place<Op::Div>("div_", "DivBackward0", *this, other);
}
Tensor& Tensor::div_(const Scalar& other) const {
  return scale_in_place<Op::Div>("div_", "DivBackward1", *this, other);
}

Tensor& Tensor::relu_() const {
  const TensorImpl& self = writable_impl("relu_", *this, nullptr);
  ACCRUE_CHECK(self.dtype != kBool, "relu_: bool tensors are not supported.");
  map_into("relu_", Op::Relu, self, self.dtype, self);
  Tensor& result = changed(*this);
  if (Recorder rec{result, result}) {
    rec.attach_in_place("ReluBackward0", ReluGradient{rec.save_result()});
  }
  return result;
}

Tensor& Tensor::zero_() const {
  if (!is_sparse()) return fill_with("zero_", "ZeroBackward0", *this, 0);
  clear_rows("zero_", writable_sparse("zero_", *this, nullptr));
  return changed(*this);
}

Tensor& Tensor::fill_(const Scalar& value) const {
  return fill_with("fill_", "FillBackward2", *this, value);
}

Tensor& Tensor::fill_(const Tensor& value) const {
  ACCRUE_CHECK(strided_impl("fill_", value).rank() == 0,
               "fill_: the value must have no dimensions, not shape ", value.sizes(), ".");
  return copy_from("fill_", "FillBackward3", *this, value);
}

Tensor& Tensor::copy_(const Tensor& source, bool /*non_blocking*/) const {
  return copy_from("copy_", "CopyBackwards", *this, source);
}

}  // namespace accrue
