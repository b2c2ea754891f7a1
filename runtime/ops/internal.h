// Differentiable operations that only other operations use.
#pragma once

#include <accrue/graph.h>
#include <accrue/ops.h>

#include <cstdint>
#include <optional>

#include "runtime/core/function_ref.h"

namespace accrue::detail {

inline Tensor zero_gradient(const InputMetadata& input) {
  return zeros(input.sizes, TensorOptions(input.dtype).device(input.stream.device()));
}

/// Records `result` as holding the values of `source`, in another form.
Tensor with_identity_gradient(const char* name, Tensor result, const Tensor& source);

/// result[i] = matrix[i, index[i]], or 0 where index[i] is `skip`.
Tensor pick(const char* op, const Tensor& matrix, const Tensor& index,
            std::optional<std::int64_t> skip = {});

/// The transpose of pick: a matrix of `columns` columns, zero except for values[i] at index[i].
Tensor place(const char* op, const Tensor& values, const Tensor& index, std::int64_t columns,
             std::optional<std::int64_t> skip = {});

/// `fresh`, a row-major result that nothing else holds or has saved, under other sizes. It is not a
/// view, so none of the limits on views apply to it.
Tensor with_sizes(const Tensor& fresh, IntArrayRef sizes);

/// nll_loss, of an input that may also be [N, C, d1, ...].
Tensor nll_loss_nd(const Tensor& input, const Tensor& target, const Tensor& weight,
                   std::int64_t reduction, std::int64_t ignore_index);

/// Writes compute(self) over `self`, as the in-place operation `op`.
Tensor& assign(const char* op, const Tensor& self, FunctionRef<Tensor(const Tensor&)> compute);

/// Tensor::sum_to_size. A sum, if there is any, is formed in `type`.
Tensor sum_to_size(const Tensor& x, IntArrayRef sizes, std::optional<ScalarType> type);

}  // namespace accrue::detail
