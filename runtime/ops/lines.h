// Tensors as the lines that the kernels of families/lines.h take.
#pragma once

#include "runtime/ops/rows.h"

namespace accrue::detail {

/// `x` as [before, dim, after], in a contiguous copy if it must be. It may be undefined, or have no
/// dimensions.
inline Tensor as_lines(const char* op, const Tensor& x, std::size_t dim) {
  if (!x.defined()) return x;
  const IntArrayRef all = x.sizes();
  const Shape sizes =
      all.empty() ? Shape{1, 1, 1}
                  : Shape{product(all.slice(0, dim)), all[dim], product(all.slice(dim + 1))};
  return alias(impl(packed(op, x, x.dtype())), sizes, contiguous_strides(sizes));
}

}  // namespace accrue::detail
