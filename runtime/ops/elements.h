// The two differentiable operations that all indexing by tensors is made of, and their helpers.
//
// kernels/families/gather_scatter.h says how `dim` and `index` pair the elements of a list with
// those of a table. Callers have checked the shapes. `name` is that of the gradient's node.
#pragma once

#include <accrue/ops.h>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// It is an error unless `index` is a strided tensor of int64 or int32.
const TensorImpl& index_impl(const char* op, const Tensor& index);

/// A row-major list of these sizes.
Tensor gather_elements(const char* op, const char* name, const Tensor& table, std::size_t dim,
                       const Tensor& index, IntArrayRef sizes);

/// Changes `table` in place, and returns it.
Tensor& scatter_elements(const char* op, const char* name, const Tensor& table, std::size_t dim,
                         const Tensor& index, const Tensor& list, bool accumulate);

/// A new int64 tensor of `sizes`, with the entries of `index`, which broadcasts to it, checked
/// against `limit` and counted from the start. With `outer`, a result for the dimensions before, it
/// is that tensor, and counts through those dimensions too.
Tensor locate(const char* op, const Tensor& index, IntArrayRef sizes, std::int64_t limit,
              Tensor outer = {});

/// The elements of `index` along dimension `dim` of `rank`, whose others have size 1.
Tensor along(const Tensor& index, std::size_t dim, std::size_t rank);

/// A tensor without dimensions, of the type and device of `like`.
Tensor number_like(const char* op, const Tensor& like, const Scalar& value);

/// A tensor without dimensions as a vector, and any other as it is.
inline Tensor at_least_1d(const Tensor& x) { return impl(x).rank() == 0 ? x.unsqueeze(0) : x; }

inline Tensor checked_clone(const char* op, const Tensor& x) {
  strided_impl(op, x);
  return x.clone();
}

inline Tensor row_major_copy(const char* op, const Tensor& x) {
  return strided_impl(op, x).contiguous ? x.clone() : x.contiguous();
}

/// The row-major positions of the elements that are not zero. Waits for the current stream.
Tensor nonzero_positions(const char* op, const Tensor& x);

/// searchsorted of int64, for operands of one type that have been checked.
Tensor search_sorted(const char* op, const Tensor& sorted, const Tensor& values, bool right);

}  // namespace accrue::detail
