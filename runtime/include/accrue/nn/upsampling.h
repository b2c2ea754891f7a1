// Interpolation and pixel shuffling as modules, and as functions that take options.
#pragma once

#include <accrue/detail/setting.h>
#include <accrue/nn/cloneable.h>
#include <accrue/nn/init.h>
#include <accrue/ops/upsampling.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <utility>
#include <vector>

namespace accrue {

/// The type of kNearest, kBilinear, kTrilinear and kArea. kLinear converts to it.
class InterpolationMode {
 public:
  /// @private
  enum Kind : std::uint8_t { Nearest, Linear, Bilinear, Trilinear, Area };

  /// @private
  constexpr explicit InterpolationMode(Kind kind) : kind_(kind) {}
  /// Converts `kLinear`, which also names a nonlinearity. Any other nonlinearity throws Error.
  InterpolationMode(nn::init::NonlinearityType linear);

  /// @private
  constexpr Kind kind() const { return kind_; }
  friend bool operator==(InterpolationMode, InterpolationMode) = default;

 private:
  Kind kind_;
};
constexpr InterpolationMode kNearest{InterpolationMode::Nearest};
/// Linear interpolation in two or three dimensions. For one dimension, use `kLinear`.
constexpr InterpolationMode kBilinear{InterpolationMode::Bilinear};
constexpr InterpolationMode kTrilinear{InterpolationMode::Trilinear};
/// Adaptive average pooling.
constexpr InterpolationMode kArea{InterpolationMode::Area};

namespace nn {

/// Set either `size` or `scale_factor`, with a value for each dimension after the channels.
struct UpsampleOptions {
  using mode_t = InterpolationMode;

  ACCRUE_SETTING(std::optional<std::vector<std::int64_t>>, size);
  ACCRUE_SETTING(std::optional<std::vector<double>>, scale_factor);
  ACCRUE_SETTING(mode_t, mode, kNearest);
  /// For the linear modes only, where it defaults to false.
  ACCRUE_SETTING(std::optional<bool>, align_corners);
};

struct PixelShuffleOptions {
  PixelShuffleOptions(std::int64_t factor) : upscale_factor_(factor) {}

  ACCRUE_SETTING(std::int64_t, upscale_factor);
};

struct PixelUnshuffleOptions {
  PixelUnshuffleOptions(std::int64_t factor) : downscale_factor_(factor) {}

  ACCRUE_SETTING(std::int64_t, downscale_factor);
};

namespace functional {

using PixelShuffleFuncOptions = PixelShuffleOptions;
using PixelUnshuffleFuncOptions = PixelUnshuffleOptions;

/// The options of UpsampleOptions, and two more.
struct InterpolateFuncOptions {
  using mode_t = InterpolationMode;

  ACCRUE_SETTING(std::optional<std::vector<std::int64_t>>, size);
  ACCRUE_SETTING(std::optional<std::vector<double>>, scale_factor);
  ACCRUE_SETTING(mode_t, mode, kNearest);
  ACCRUE_SETTING(std::optional<bool>, align_corners);
  /// If true, `scale_factor` only sets the output size, and interpolation uses the ratio of the
  /// sizes.
  ACCRUE_SETTING(std::optional<bool>, recompute_scale_factor);
  /// Not supported: true is an error.
  ACCRUE_SETTING(bool, antialias, false);
};

/// Resizes the spatial dimensions of an [N, C, ...] input, of which there may be one to three.
Tensor interpolate(const Tensor& input, const InterpolateFuncOptions& options = {});

inline Tensor pixel_shuffle(const Tensor& input, const PixelShuffleFuncOptions& options) {
  return accrue::pixel_shuffle(input, options.upscale_factor());
}
inline Tensor pixel_unshuffle(const Tensor& input, const PixelUnshuffleFuncOptions& options) {
  return accrue::pixel_unshuffle(input, options.downscale_factor());
}

}  // namespace functional

class UpsampleImpl : public Cloneable<UpsampleImpl> {
 public:
  explicit UpsampleImpl(UpsampleOptions settings = {});

  Tensor forward(const Tensor& input) const;
  void reset() override {}
  void pretty_print(std::ostream& out) const override;

  UpsampleOptions options;
};
ACCRUE_LAYER(Upsample);

class PixelShuffleImpl : public Cloneable<PixelShuffleImpl> {
 public:
  explicit PixelShuffleImpl(const PixelShuffleOptions& settings);

  Tensor forward(const Tensor& input) const { return functional::pixel_shuffle(input, options); }
  void reset() override {}
  void pretty_print(std::ostream& out) const override;

  PixelShuffleOptions options;
};
ACCRUE_LAYER(PixelShuffle);

class PixelUnshuffleImpl : public Cloneable<PixelUnshuffleImpl> {
 public:
  explicit PixelUnshuffleImpl(const PixelUnshuffleOptions& settings);

  Tensor forward(const Tensor& input) const { return functional::pixel_unshuffle(input, options); }
  void reset() override {}
  void pretty_print(std::ostream& out) const override;

  PixelUnshuffleOptions options;
};
ACCRUE_LAYER(PixelUnshuffle);

}  // namespace nn
}  // namespace accrue
