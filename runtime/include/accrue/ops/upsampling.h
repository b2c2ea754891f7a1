// Resizing the spatial dimensions of a floating tensor of shape [N, C, ...].
//
// A scale is the ratio of the output size to the input size. If one is given, it is used to map
// output positions to input positions, instead of the ratio of the two sizes.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>
#include <optional>

namespace accrue {

/// Nearest-neighbour interpolation. These also take uint8.
Tensor upsample_nearest1d(const Tensor& x, IntArrayRef output_size,
                          std::optional<double> scale = {});
Tensor upsample_nearest2d(const Tensor& x, IntArrayRef output_size,
                          std::optional<double> scale_h = {}, std::optional<double> scale_w = {});
/// Linear interpolation. With `align_corners`, the centres of the first and last elements line up
/// in input and output. Otherwise their outer edges do.
Tensor upsample_linear1d(const Tensor& x, IntArrayRef output_size, bool align_corners,
                         std::optional<double> scale = {});
Tensor upsample_bilinear2d(const Tensor& x, IntArrayRef output_size, bool align_corners,
                           std::optional<double> scale_h = {}, std::optional<double> scale_w = {});

/// These take either `output_size` or `scale_factors`. Pass `std::nullopt` for the other.
Tensor upsample_nearest1d(const Tensor& x, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors);
Tensor upsample_nearest2d(const Tensor& x, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors);
Tensor upsample_linear1d(const Tensor& x, OptionalIntArrayRef output_size, bool align_corners,
                         std::optional<ArrayRef<double>> scale_factors);
Tensor upsample_bilinear2d(const Tensor& x, OptionalIntArrayRef output_size, bool align_corners,
                           std::optional<ArrayRef<double>> scale_factors);

/// Rearranges [..., C * r * r, H, W], of any dtype, into [..., C, H * r, W * r].
Tensor pixel_shuffle(const Tensor& x, std::int64_t upscale_factor);
/// The inverse of `pixel_shuffle`.
Tensor pixel_unshuffle(const Tensor& x, std::int64_t downscale_factor);

}  // namespace accrue
