// Reading, writing and adding to slices along one dimension, without history. `index` is 1-D int64,
// and entries equal to `skip` read zeros and write nothing.
#pragma once

#include <cstdint>
#include <optional>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// `out` is row-major, and has room for one slice of `source` for each index.
void gather_rows(const char* op, const Tensor& out, const Tensor& source, std::size_t dim,
                 const Tensor& index, std::optional<std::int64_t> skip = {});

/// Writes row i of `values` to row index[i] of `target`. Repeats of an index must bring equal rows.
void scatter_rows(const char* op, const Tensor& target, const Tensor& index, const Tensor& values);

/// Adds slice i of `values`, which has the rank of `target`, to slice index[i] of `target`.
void scatter_add_rows(const char* op, const Tensor& target, std::size_t dim, const Tensor& index,
                      const Tensor& values, std::optional<std::int64_t> skip = {});

}  // namespace accrue::detail
