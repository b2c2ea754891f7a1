// Arithmetic on row-sparse tensors, without history. A sparse result's gradient is strided.
#pragma once

#include "kernels/op.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// a + alpha * b, where at least one is sparse. It is sparse if both are.
Tensor add_sparse(const char* op, const Tensor& a, const Tensor& b, const Scalar& alpha);

/// target += alpha * source, where the source is sparse.
void add_sparse_into(const char* op, const Tensor& target, const Tensor& source,
                     const Scalar& alpha);

/// Multiplies or divides the rows by `factor`, a Scalar or a tensor without dimensions.
template <class Factor>
Tensor scale_sparse(const char* op, kernel::Op kernel, const Tensor& sparse, const Factor& factor);

/// Gives `target` the rows of `source`, in its own type.
void assign_rows(const char* op, const Tensor& target, const Tensor& source);

/// Removes all rows.
void clear_rows(const char* op, const Tensor& target);

}  // namespace accrue::detail
