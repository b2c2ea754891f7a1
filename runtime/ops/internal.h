// Differentiable operations that only other operations use.
#pragma once

#include <accrue/graph.h>
#include <accrue/ops.h>

#include <cstdint>
#include <optional>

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

}  // namespace accrue::detail
