// Inputs that are the same under both libraries, whose random numbers differ.
#pragma once

#include "tests/conformance/observe/library.h"
#include "tests/ops/reference.h"

namespace accrue::test {

inline constexpr ScalarType kAllTypes[] = {kBool,    kUInt8,    kInt8,    kInt32,  kInt64,
                                           kFloat16, kBFloat16, kFloat32, kFloat64};

enum class Layout {
  RowMajor,
  ColumnMajor,
  Gaps,       ///< Every other element, with the second dimension innermost.
  Broadcast,  ///< The first dimension repeats its first entry.
};

Tensor tensor_of(const Array& array, ScalarType type, Layout layout = Layout::RowMajor);

/// Reals in (-2, 2) that are exact in every floating type, or small whole numbers. Another `salt`
/// gives other values.
Tensor sample(const Sizes& sizes, int salt = 0, ScalarType type = kFloat32);
Tensor sample_leaf(const Sizes& sizes, int salt = 0, ScalarType type = kFloat32);
Tensor sample_like(const Tensor& like, int salt = 0);

/// Rows of a [4, 2] matrix, one of them given twice.
Tensor sparse_sample(int salt = 0);

}  // namespace accrue::test
