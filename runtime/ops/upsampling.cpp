// Interpolation, one dimension at a time, and pixel shuffling. The positions are computed on the
// input's device, so nothing is uploaded and a capture can record it all.
#include "runtime/ops/upsampling.h"

#include <accrue/ops/upsampling.h>

#include "runtime/ops/internal.h"
#include "runtime/ops/wide.h"

namespace accrue {

using namespace detail;

namespace {

Tensor row_major_copy(const Tensor& x) { return x.is_contiguous() ? x.clone() : x.contiguous(); }

/// One dimension. `scale` counts only if it is positive.
struct Resizing {
  /// The distance between new elements, in old ones, rounded as a number of `type`.
  double step(ScalarType type, bool align_corners = false) const {
    const auto from = static_cast<double>(align_corners ? old_size - 1 : old_size);
    const auto to = static_cast<double>(align_corners ? new_size - 1 : new_size);
    const double exact = !align_corners && scale > 0 ? 1 / scale : to > 0 ? from / to : 0;
    return type == kFloat64 ? exact : static_cast<float>(exact);
  }

  /// The old element at or before each place, which is not negative.
  Tensor element_at(const Tensor& places) const {
    return places.clamp_max(old_size).to(kInt64).clamp_max(old_size - 1);
  }

  std::int64_t dim;
  std::int64_t old_size;
  std::int64_t new_size;
  double scale;
};

Tensor nearest_along(const Tensor& x, const Resizing& resizing) {
  // libtorch floors a float32 product, whose rounding decides some of the choices.
  const Tensor places =
      arange(resizing.new_size, x.options().dtype(kFloat32)) * resizing.step(kFloat32);
  return x.index_select(resizing.dim, resizing.element_at(places));
}

Tensor linear_along(const Tensor& x, const Resizing& resizing, bool align_corners) {
  const Tensor counts = arange(resizing.new_size, x.options());
  const double step = resizing.step(x.dtype(), align_corners);
  const Tensor places = align_corners ? counts * step : ((counts + 0.5) * step - 0.5).clamp_min(0);
  const Tensor before = resizing.element_at(places);
  const Tensor after = (before + 1).clamp_max(resizing.old_size - 1);
  Shape along(x.dim() - resizing.dim, 1);
  along[0] = resizing.new_size;
  const Tensor share = (places - before).clamp_max(1).view(along);
  return x.index_select(resizing.dim, before) * (1 - share) +
         x.index_select(resizing.dim, after) * share;
}

Tensor to_sizes(const char* op, const Tensor& x, IntArrayRef sizes,
                ArrayRef<std::optional<double>> given, std::optional<bool> align_corners) {
  SmallVector<double, 2> scales;
  for (const std::optional<double> each : given) scales.push_back(each.value_or(0));
  return interpolate(op, x, resized(op, x, scales.size(), sizes, {}), scales, align_corners);
}

Tensor to_sizes_or_scales(const char* op, std::size_t rank, const Tensor& x, IntArrayRef sizes,
                          std::optional<ArrayRef<double>> given,
                          std::optional<bool> align_corners) {
  const ArrayRef<double> scales = given.value_or(ArrayRef<double>());
  return interpolate(op, x, resized(op, x, rank, sizes, scales), scales, align_corners);
}

/// The last three sizes of an image.
struct Image {
  Image(const char* op, const Tensor& x, std::int64_t factor) {
    ACCRUE_CHECK(strided_impl(op, x).rank() >= 3, op, ": the input is ", Describe{x},
                 ", but must be [..., channels, height, width].");
    ACCRUE_CHECK(factor > 0 && factor <= INT32_MAX, op, ": the factor is ", factor,
                 ", but must be in [1, 2^31).");
    channels = x.size(-3);
    height = x.size(-2);
    width = x.size(-1);
  }

  std::int64_t channels, height, width;
};

/// Splits the last three dimensions into five, puts those in another order, and joins them again.
Tensor rearrange(const Tensor& x, IntArrayRef split, IntArrayRef order, IntArrayRef joined) {
  Shape sizes = to_shape(x.sizes().slice(0, x.dim() - 3));
  Shape parts(1, product(sizes));
  parts.append(split.begin(), split.end());
  sizes.append(joined.begin(), joined.end());
  return with_sizes(row_major_copy(x.reshape(parts).permute(order)), sizes);
}

}  // namespace

Shape detail::resized(const char* op, const Tensor& x, std::size_t rank, IntArrayRef sizes,
                      ArrayRef<double> scales) {
  ACCRUE_CHECK(strided_impl(op, x).rank() == rank + 2, op, ": the input is ", Describe{x},
               ", but must have ", rank + 2, " dimensions.");
  ACCRUE_CHECK(
      sizes.empty() != scales.empty(), op, ": it was given ",
      sizes.empty() ? "neither a size nor a scale factor" : "both a size and a scale factor",
      ". Pass one of them.");
  ACCRUE_CHECK(sizes.size() + scales.size() == rank, op, ": the length of the ",
               sizes.empty() ? "scale factor" : "size", " is ", sizes.size() + scales.size(),
               ", but must be ", rank, " for ", Describe{x}, ".");
  const IntArrayRef old_sizes = x.sizes().slice(2);
  Shape new_sizes = to_shape(sizes);
  for (std::size_t d = 0; d < scales.size(); ++d) {
    const double size = static_cast<double>(old_sizes[d]) * scales[d];
    ACCRUE_CHECK(scales[d] > 0 && size < 0x1p62, op, ": the scale factor ", scales[d],
                 " gives no valid size for ", Describe{x}, ".");
    new_sizes.push_back(static_cast<std::int64_t>(size));
  }
  for (std::size_t d = 0; d < rank; ++d) {
    ACCRUE_CHECK(old_sizes[d] > 0 && new_sizes[d] > 0, op, ": it cannot resize ", Describe{x},
                 " to ", new_sizes, ". The old and new sizes must be positive.");
  }
  return new_sizes;
}

Tensor detail::interpolate(const char* op, const Tensor& x, IntArrayRef sizes,
                           ArrayRef<double> scales, std::optional<bool> align_corners) {
  if (align_corners || x.dtype() != kUInt8) floating_impl(op, x);
  Tensor y = align_corners ? widen(x) : x;
  for (std::size_t d = sizes.size(); d-- > 0;) {
    // index_select is slow along the last dimension, so that one is transposed. It goes first,
    // while an image that grows is still small.
    const bool is_last = d + 1 == sizes.size();
    const auto dim = static_cast<std::int64_t>(d + 2);
    const Resizing resizing{is_last ? dim - 1 : dim, x.size(dim), sizes[d],
                            scales.empty() ? 0 : scales[d]};
    if (resizing.new_size == resizing.old_size && (align_corners || resizing.step(kFloat32) == 1)) {
      continue;
    }
    if (is_last) y = y.transpose(-2, -1).contiguous();
    y = align_corners ? linear_along(y, resizing, *align_corners) : nearest_along(y, resizing);
    if (is_last) y = row_major_copy(y.transpose(-2, -1));
  }
  y = y.to(x.dtype());
  return y.is_same(x) ? row_major_copy(x) : y.contiguous();
}

Tensor upsample_nearest1d(const Tensor& x, IntArrayRef output_size, std::optional<double> scale) {
  return to_sizes("upsample_nearest1d", x, output_size, scale, {});
}

Tensor upsample_nearest2d(const Tensor& x, IntArrayRef output_size, std::optional<double> scale_h,
                          std::optional<double> scale_w) {
  return to_sizes("upsample_nearest2d", x, output_size, {scale_h, scale_w}, {});
}

Tensor upsample_linear1d(const Tensor& x, IntArrayRef output_size, bool align_corners,
                         std::optional<double> scale) {
  return to_sizes("upsample_linear1d", x, output_size, scale, align_corners);
}

Tensor upsample_bilinear2d(const Tensor& x, IntArrayRef output_size, bool align_corners,
                           std::optional<double> scale_h, std::optional<double> scale_w) {
  return to_sizes("upsample_bilinear2d", x, output_size, {scale_h, scale_w}, align_corners);
}

Tensor upsample_nearest1d(const Tensor& x, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors) {
  return to_sizes_or_scales("upsample_nearest1d", 1, x, output_size, scale_factors, {});
}

Tensor upsample_nearest2d(const Tensor& x, OptionalIntArrayRef output_size,
                          std::optional<ArrayRef<double>> scale_factors) {
  return to_sizes_or_scales("upsample_nearest2d", 2, x, output_size, scale_factors, {});
}

Tensor upsample_linear1d(const Tensor& x, OptionalIntArrayRef output_size, bool align_corners,
                         std::optional<ArrayRef<double>> scale_factors) {
  return to_sizes_or_scales("upsample_linear1d", 1, x, output_size, scale_factors, align_corners);
}

Tensor upsample_bilinear2d(const Tensor& x, OptionalIntArrayRef output_size, bool align_corners,
                           std::optional<ArrayRef<double>> scale_factors) {
  return to_sizes_or_scales("upsample_bilinear2d", 2, x, output_size, scale_factors, align_corners);
}

Tensor pixel_shuffle(const Tensor& x, std::int64_t upscale_factor) {
  constexpr const char* kOp = "pixel_shuffle";
  const std::int64_t r = upscale_factor;
  const auto [channels, height, width] = Image(kOp, x, r);
  ACCRUE_CHECK(channels % (r * r) == 0, kOp, ": the ", channels, " channels of ", Describe{x},
               " are not a multiple of ", r, " squared.");
  const std::int64_t fewer = channels / (r * r);
  return rearrange(x, {fewer, r, r, height, width}, {0, 1, 4, 2, 5, 3},
                   {fewer, height * r, width * r});
}

Tensor pixel_unshuffle(const Tensor& x, std::int64_t downscale_factor) {
  constexpr const char* kOp = "pixel_unshuffle";
  const std::int64_t r = downscale_factor;
  const auto [channels, height, width] = Image(kOp, x, r);
  ACCRUE_CHECK(height % r == 0 && width % r == 0, kOp, ": the height and width of ", Describe{x},
               " are not both multiples of ", r, ".");
  return rearrange(x, {channels, height / r, r, width / r, r}, {0, 1, 3, 5, 2, 4},
                   {channels * r * r, height / r, width / r});
}

}  // namespace accrue
