// Interpolation in any number of dimensions.
#pragma once

#include <accrue/tensor.h>

#include <optional>

namespace accrue::detail {

/// The new sizes of the `rank` dimensions after the channels. Exactly one of `sizes` and `scales`
/// must be given.
Shape resized(const char* op, const Tensor& x, std::size_t rank, IntArrayRef sizes,
              ArrayRef<double> scales);

/// Nearest without `align_corners`, and otherwise linear. `sizes` comes from `resized`. `scales` is
/// empty, or has one for each size, where one that is not positive means the sizes' ratio.
Tensor interpolate(const char* op, const Tensor& x, IntArrayRef sizes, ArrayRef<double> scales,
                   std::optional<bool> align_corners);

}  // namespace accrue::detail
