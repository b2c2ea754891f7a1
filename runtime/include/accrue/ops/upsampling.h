// Resizing the dimensions of a floating [N, C, ...] that follow the channels.
//
// A scale is the ratio of the new size to the old. If one is given, it decides where the new
// elements lie among the old ones, in place of the sizes' own ratio.
#pragma once

#include <accrue/tensor.h>

#include <cstdint>
#include <optional>

namespace accrue {

/// Each new element copies an old one. This also takes uint8.
Tensor upsample_nearest1d(const Tensor& x, IntArrayRef output_size,
                          std::optional<double> scale = {});
Tensor upsample_nearest2d(const Tensor& x, IntArrayRef output_size,
                          std::optional<double> scale_h = {}, std::optional<double> scale_w = {});
/// Each new element lies on a line between its old neighbours. With `align_corners`, the first and
/// last elements keep their places. Otherwise the outer edges do.
Tensor upsample_linear1d(const Tensor& x, IntArrayRef output_size, bool align_corners,
                         std::optional<double> scale = {});
Tensor upsample_bilinear2d(const Tensor& x, IntArrayRef output_size, bool align_corners,
                           std::optional<double> scale_h = {}, std::optional<double> scale_w = {});

/// These take either sizes or scales, and `std::nullopt` for the other.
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
/// The reverse.
Tensor pixel_unshuffle(const Tensor& x, std::int64_t downscale_factor);

}  // namespace accrue
