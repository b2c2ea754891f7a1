// What the operations that make a tensor from nothing share.
#pragma once

#include <accrue/ops.h>

#include "runtime/device/current.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Makes `fresh`, which nothing else refers to, require grad if `options` ask for it.
inline Tensor as_leaf(const char* op, Tensor fresh, TensorOptions options) {
  ACCRUE_CHECK(!options.requires_grad() || isFloatingType(impl(fresh).dtype), op,
               ": a tensor of type ", impl(fresh).dtype,
               " cannot require grad. Only floating types have gradients.");
  impl(fresh).wants_grad = options.requires_grad();
  return fresh;
}

/// An uninitialised row-major leaf, of type `fallback` unless `options` name one.
inline Tensor new_leaf(const char* op, IntArrayRef sizes, TensorOptions options,
                       ScalarType fallback = get_default_dtype()) {
  const ScalarType type = options.has_dtype() ? options.dtype() : fallback;
  return as_leaf(op, allocate(op, sizes, type, resolve_device(op, options.device())), options);
}

/// An uninitialised leaf that is like `source` in all that `options` leave open.
inline Tensor new_leaf_like(const char* op, const Tensor& source, TensorOptions options) {
  const TensorImpl& like = defined_impl(op, source);
  const ScalarType type = options.has_dtype() ? options.dtype() : like.dtype;
  const Device device = options.has_device() ? resolve_device(op, options.device()) : like.device;
  return as_leaf(op, allocate_like(op, like, type, device), options);
}

}  // namespace accrue::detail
