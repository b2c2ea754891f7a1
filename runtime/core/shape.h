// Arithmetic on sizes and strides. `op` is the operation that errors name.
#pragma once

#include <accrue/values.h>

#include <cstdint>
#include <optional>
#include <span>

#include "runtime/core/check.h"

namespace accrue::detail {

inline Shape to_shape(IntArrayRef values) { return {values.begin(), values.end()}; }
inline std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  return out << IntArrayRef(shape);
}

/// The position that `dim`, which may be negative, names. Rank 0 counts as rank 1.
inline std::size_t wrap_dim(const char* op, std::int64_t dim, std::size_t rank) {
  const auto limit = static_cast<std::int64_t>(rank == 0 ? 1 : rank);
  ACCRUE_CHECK(dim >= -limit && dim < limit, op, ": dimension ", dim, " is out of range [", -limit,
               ", ", limit - 1, "].");
  return static_cast<std::size_t>(dim < 0 ? dim + limit : dim);
}

/// The number of elements. Negative sizes, too many dimensions and overflow are errors.
std::int64_t checked_count(const char* op, IntArrayRef sizes);

/// The product of sizes that are known to be valid.
std::int64_t product(IntArrayRef sizes);

/// How many elements lie from the first to the last, inclusive. Overflow is an error.
std::int64_t checked_extent(const char* op, IntArrayRef sizes, IntArrayRef strides);

Shape contiguous_strides(IntArrayRef sizes);

/// Strides without gaps that order the dimensions as `strides` does.
Shape dense_strides_like(IntArrayRef sizes, IntArrayRef strides);

struct Geometry {
  IntArrayRef sizes;
  IntArrayRef strides;
};

/// The same for `operands` that broadcast to `sizes`. Two dimensions are ordered by the first
/// operand that is broadcast along neither, and are otherwise row-major.
Shape dense_strides_like(IntArrayRef sizes, std::span<const Geometry> operands);

bool is_row_major(IntArrayRef sizes, IntArrayRef strides);

/// Whether the elements fill a range of memory, each address once, in any order of dimensions.
bool is_dense(IntArrayRef sizes, IntArrayRef strides);

/// Whether two elements share an address.
bool overlaps_itself(IntArrayRef sizes, IntArrayRef strides);

/// Whether both put the elements of a tensor of `sizes` at the same addresses.
bool same_layout(IntArrayRef sizes, IntArrayRef a, IntArrayRef b);

/// Whether `sizes` can be expanded to `target`.
bool broadcasts_to(IntArrayRef sizes, IntArrayRef target);

Shape broadcast_sizes(const char* op, IntArrayRef a, IntArrayRef b);

/// Strides that give the same elements, in row-major order, the sizes `target`, if any do.
std::optional<Shape> view_strides(IntArrayRef sizes, IntArrayRef strides, IntArrayRef target);

}  // namespace accrue::detail
