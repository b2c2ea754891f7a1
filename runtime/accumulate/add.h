// Adding one dense tensor to another, with the accumulation kernel.
#pragma once

#include "kernels/families/lists.h"
#include "runtime/tensor/pointwise.h"

namespace accrue::detail {

/// Whether both types are floating, and every number of type `term` is one of type `sum` too.
constexpr bool holds(ScalarType sum, ScalarType term) {
  return isFloatingType(term) && promote_types(sum, term) == sum;
}

/// Whether the accumulation kernel can do `sum += term`, given equal sizes and one device.
inline bool can_add_directly(const TensorImpl& sum, const TensorImpl& term) {
  return sum.dense && !term.sparse && holds(sum.dtype, term.dtype) && !may_overlap(sum, term);
}

/// sum += term, with no copy of a term of a narrower type. It raises no version.
inline void add_directly(const char* op, const TensorImpl& sum, const TensorImpl& term) {
  if (!sum.device.is_cpu()) {
    launch(op, Op::Accumulate, {operand(sum), Operand()}, {operand(term)},
           kernel::AccumulateParams{.scale = 1});
  } else if (sum.contiguous && term.contiguous) {
    // Describing a launch takes as long as adding a small tensor.
    cpu_table().flat.one(sum.dtype, term.dtype)(sum.data, term.data, sum.count, 1);
  } else {
    // The map has a short way for a broadcast term, such as the gradient of a sum.
    map_into(op, Op::Add, sum, sum.dtype, sum, term, Scalar(1.0));
  }
}

}  // namespace accrue::detail
