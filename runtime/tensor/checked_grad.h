// Reading a `grad()` that the user may have assigned.
#pragma once

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// The parameter's `grad()`, which is undefined or else floating and of its shape and device.
inline const Tensor& checked_grad(const char* op, const Tensor& parameter) {
  const TensorImpl& owner = defined_impl(op, parameter);
  const Tensor& gradient = parameter.grad();
  if (!gradient.defined()) return gradient;
  const TensorImpl& found = impl(gradient);
  ACCRUE_CHECK(IntArrayRef(found.sizes) == owner.sizes && found.device == owner.device &&
                   isFloatingType(found.dtype),
               op, ": the parameter ", Describe{parameter}, " has the gradient ",
               Describe{gradient}, ", which must be floating and of its shape and device.");
  return gradient;
}

}  // namespace accrue::detail
