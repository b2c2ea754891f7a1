// Copies a run of elements between any two types and strides. Kernels are compiled only for
// contiguous runs of the types they compute in, and reach all other data through this.
#if defined(ACCRUE_KERNELS_CPU_CONVERT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ACCRUE_KERNELS_CPU_CONVERT_INL_H
#undef ACCRUE_KERNELS_CPU_CONVERT_INL_H
#else
#define ACCRUE_KERNELS_CPU_CONVERT_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/cpu/movers.h"
#include "kernels/walk.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

extern const Movers kMovers;

inline Converter converter(ScalarType to, ScalarType from) { return kMovers.converter(to, from); }

/// A run of `operand` as contiguous T: in place if it already is that, or else put in `buffer`.
template <class T>
const T* read_run(const Operand& operand, std::int64_t offset, std::int64_t stride,
                  std::int64_t count, T* buffer) {
  const void* from = element(operand, offset);
  if (operand.dtype == scalar_type_of<T>() && stride == 1) return static_cast<const T*>(from);
  converter(scalar_type_of<T>(), operand.dtype)(buffer, 1, from, stride, count);
  return buffer;
}

/// Stores `values` in a run of `operand`, unless they are that run already.
template <class T>
void write_run(const Operand& operand, std::int64_t offset, std::int64_t stride, std::int64_t count,
               const T* values) {
  void* to = element(operand, offset);
  if (to != values) converter(operand.dtype, scalar_type_of<T>())(to, stride, values, 1, count);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
