// Kernels that map elements, with broadcasting. Nothing here records a graph.
#pragma once

#include <initializer_list>
#include <span>
#include <type_traits>

#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue::detail {

/// An argument of `op`, checked, as result_type and operand take it.
inline const TensorImpl& argument(const char* op, const Tensor& value) {
  return strided_impl(op, value);
}
inline const Scalar& argument(const char* /*op*/, const Scalar& value) { return value; }

inline const TensorImpl* as_impl(const TensorImpl& input) { return &input; }
inline const TensorImpl* as_impl(const Scalar& /*input*/) { return nullptr; }

/// Whether an input has the sizes and device of `tensor`, or is a number, which suits any.
inline bool is_like(const TensorImpl& tensor, const TensorImpl& input) {
  return IntArrayRef(input.sizes) == tensor.sizes && input.device == tensor.device;
}
inline bool is_like(const TensorImpl& /*tensor*/, const Scalar& /*input*/) { return true; }

inline bool is_on_cpu(const TensorImpl& input) { return input.device.is_cpu(); }
inline bool is_on_cpu(const Scalar& /*input*/) { return true; }

/// allocate_broadcast in general. A null input is a number.
Tensor allocate_mixed(const char* op, std::initializer_list<const TensorImpl*> inputs,
                      ScalarType dtype);

/// An uninitialised tensor of the broadcast shape, laid out like the inputs, the first foremost.
/// Inputs, here and below, are TensorImpls or Scalars.
template <class First, class... Others>
ACCRUE_ALWAYS_INLINE Tensor allocate_broadcast(const char* op, ScalarType dtype, const First& first,
                                               const Others&... others) {
  if constexpr (std::is_same_v<First, TensorImpl>) {
    if (first.dense && (is_like(first, others) && ...)) [[likely]]
      return allocate_dense_like(op, first, dtype);
  }
  return allocate_mixed(op, {as_impl(first), as_impl(others)...}, dtype);
}

/// Replaces each CPU tensor without dimensions by its value, so that it mixes with any device.
void inline_cpu_scalars(std::span<Operand> inputs);

/// out = kernel(inputs...), in the arithmetic of type `math`.
template <class... Inputs>
ACCRUE_ALWAYS_INLINE void map_into(const char* op, Op kernel, const TensorImpl& out,
                                   ScalarType math, const Inputs&... inputs) {
  const Operand writes[] = {operand(out)};
  Operand reads[] = {operand(inputs)...};
  const kernel::Call call{writes, reads, {}, compute_type(math)};
  if ((is_on_cpu(out) && ... && is_on_cpu(inputs))) [[likely]]
    return run_on_cpu(op, kernel, call);
  if (!is_on_cpu(out)) inline_cpu_scalars(reads);
  launch_on_device(op, kernel, call);
}

/// The same into a new tensor of type `result`.
template <class... Inputs>
Tensor map(const char* op, Op kernel, ScalarType result, ScalarType math, const Inputs&... inputs) {
  Tensor out = allocate_broadcast(op, result, inputs...);
  map_into(op, kernel, impl(out), math, inputs...);
  return out;
}

/// kernel(a, b) in the promoted type. Each is a Tensor or a Scalar.
template <class A, class B>
Tensor pointwise(const char* op, Op kernel, const A& a, const B& b) {
  const auto& first = argument(op, a);
  const auto& second = argument(op, b);
  const ScalarType type = result_type(first, second);
  return map(op, kernel, type, type, first, second);
}

}  // namespace accrue::detail
