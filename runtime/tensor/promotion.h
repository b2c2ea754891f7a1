// The type of a result whose operands differ in type.
#pragma once

#include <accrue/values.h>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// 0 for booleans, 1 for integers and 2 for reals.
constexpr int category(ScalarType type) { return isFloatingType(type) ? 2 : type != kBool; }

/// The narrowest type of the higher category that is at least as wide as both.
constexpr ScalarType promote_types(ScalarType a, ScalarType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (elementSize(a) != elementSize(b)) return elementSize(a) > elementSize(b) ? a : b;
  // float16 with bfloat16, or int8 with uint8: neither holds all values of the other.
  return isFloatingType(a) ? kFloat32 : kInt32;
}

/// The type that a number has on its own.
inline ScalarType default_type(const Scalar& value) {
  return value.isFloatingPoint() ? get_default_dtype() : value.type();
}

/// For operations whose result is real even if their operands are not.
inline ScalarType floating(ScalarType type) {
  return isFloatingType(type) ? type : get_default_dtype();
}

// A tensor with dimensions outranks one without, which outranks a number. The lower rank decides
// only if it is of a higher category.

inline ScalarType result_type(const TensorImpl& a, const TensorImpl& b) {
  if (a.dtype == b.dtype) return a.dtype;
  if ((a.rank() == 0) == (b.rank() == 0)) return promote_types(a.dtype, b.dtype);
  const ScalarType high = a.rank() == 0 ? b.dtype : a.dtype;
  const ScalarType low = a.rank() == 0 ? a.dtype : b.dtype;
  return category(low) > category(high) ? low : high;
}
inline ScalarType result_type(const TensorImpl& a, const Scalar& b) {
  return category(b.type()) > category(a.dtype) ? default_type(b) : a.dtype;
}
inline ScalarType result_type(const Scalar& a, const TensorImpl& b) { return result_type(b, a); }
inline ScalarType result_type(const Scalar& a, const Scalar& b) {
  return promote_types(default_type(a), default_type(b));
}

}  // namespace accrue::detail
