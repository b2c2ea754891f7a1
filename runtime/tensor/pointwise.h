// Kernels that map elements, with broadcasting. Nothing here records a graph.
#pragma once

#include <initializer_list>
#include <span>

#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue::detail {

/// An argument of `op`, checked, as result_type and operand take it.
inline const TensorImpl& argument(const char* op, const Tensor& value) {
  return strided_impl(op, value);
}
inline const Scalar& argument(const char* /*op*/, const Scalar& value) { return value; }

/// An uninitialised tensor of the broadcast shape, laid out like the inputs, the first foremost.
Tensor allocate_broadcast(const char* op, std::span<const Operand> inputs, ScalarType dtype);

/// Replaces each CPU tensor without dimensions by its value, so that it mixes with any device.
void inline_cpu_scalars(std::span<Operand> inputs);

/// out = kernel(inputs...), in the arithmetic of type `math`. Inputs are TensorImpls or Scalars.
template <class... Inputs>
void map_into(const char* op, Op kernel, const TensorImpl& out, ScalarType math,
              std::initializer_list<kernel::Value> params, const Inputs&... inputs) {
  const Operand writes[] = {operand(out)};
  Operand reads[] = {operand(inputs)...};
  if (!out.device.is_cpu()) inline_cpu_scalars(reads);
  launch(op, kernel, {writes, reads, {params.begin(), params.size()}, compute_type(math)});
}

/// The same into a new tensor of type `result`.
template <class... Inputs>
Tensor map(const char* op, Op kernel, ScalarType result, ScalarType math,
           std::initializer_list<kernel::Value> params, const Inputs&... inputs) {
  Operand reads[] = {operand(inputs)...};
  Tensor out = allocate_broadcast(op, reads, result);
  const Operand writes[] = {operand(impl(out))};
  if (!impl(out).device.is_cpu()) inline_cpu_scalars(reads);
  launch(op, kernel, {writes, reads, {params.begin(), params.size()}, compute_type(math)});
  return out;
}

/// kernel(a, b) in the promoted type. Each is a Tensor or a Scalar.
template <class A, class B>
Tensor pointwise(const char* op, Op kernel, const A& a, const B& b) {
  const auto& first = argument(op, a);
  const auto& second = argument(op, b);
  const ScalarType type = result_type(first, second);
  return map(op, kernel, type, type, {}, first, second);
}

}  // namespace accrue::detail
