// nn::functional::interpolate, and the modules that resize images.
#include <accrue/nn/upsampling.h>
#include <accrue/ops/pooling.h>

#include "runtime/ops/upsampling.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {

InterpolationMode::InterpolationMode(nn::init::NonlinearityType linear) : kind_(Linear) {
  ACCRUE_CHECK(linear == kLinear,
               "interpolate: the mode is a nonlinearity. Use kNearest, kLinear, kBilinear, "
               "kTrilinear or kArea.");
}

namespace nn {
namespace {

const char* mode_name(InterpolationMode mode) {
  constexpr const char* kNames[] = {"kNearest", "kLinear", "kBilinear", "kTrilinear", "kArea"};
  return kNames[mode.kind()];
}

template <class T>
ArrayRef<T> or_empty(const std::optional<std::vector<T>>& list) {
  return list ? *list : ArrayRef<T>();
}

}  // namespace

Tensor functional::interpolate(const Tensor& input, const InterpolateFuncOptions& options) {
  constexpr const char* kOp = "interpolate";
  const InterpolationMode mode = options.mode();
  const std::size_t dims = detail::strided_impl(kOp, input).rank();
  ACCRUE_CHECK(dims >= 3 && dims <= 5, kOp, ": the input is ", detail::Describe{input},
               ", but must have 3, 4 or 5 dimensions.");
  const std::size_t rank = dims - 2;
  const bool is_linear = mode != kNearest && mode != kArea;
  const InterpolationMode linear_by_rank[] = {kLinear, kBilinear, kTrilinear};
  ACCRUE_CHECK(!is_linear || mode == linear_by_rank[rank - 1], kOp, ": the mode is ",
               mode_name(mode), ", but ", detail::Describe{input}, " needs ",
               mode_name(linear_by_rank[rank - 1]), ".");
  ACCRUE_CHECK(is_linear || !options.align_corners(), kOp,
               ": align_corners is set, but the mode is ", mode_name(mode),
               ". Only the linear modes take it.");
  ACCRUE_CHECK(!options.antialias(), kOp,
               ": antialias is not supported. To shrink without aliasing, use kArea.");

  const ArrayRef<double> scales = or_empty(options.scale_factor());
  const detail::Shape sizes = detail::resized(kOp, input, rank, or_empty(options.size()), scales);
  if (mode == kArea) {
    constexpr std::array kByRank = {accrue::adaptive_avg_pool1d, accrue::adaptive_avg_pool2d,
                                    accrue::adaptive_avg_pool3d};
    return kByRank[rank - 1](input, sizes);
  }
  return detail::interpolate(
      kOp, input, sizes,
      options.recompute_scale_factor().value_or(false) ? ArrayRef<double>() : scales,
      is_linear ? std::optional(options.align_corners().value_or(false)) : std::nullopt);
}

UpsampleImpl::UpsampleImpl(UpsampleOptions settings)
    : Cloneable("Upsample"), options(std::move(settings)) {}

Tensor UpsampleImpl::forward(const Tensor& input) const {
  return functional::interpolate(input, functional::InterpolateFuncOptions()
                                            .size(options.size())
                                            .scale_factor(options.scale_factor())
                                            .mode(options.mode())
                                            .align_corners(options.align_corners()));
}

void UpsampleImpl::pretty_print(std::ostream& out) const {
  if (options.scale_factor()) {
    const std::vector<double>& scales = *options.scale_factor();
    out << "Upsample(scale_factor=[";
    for (std::size_t d = 0; d < scales.size(); ++d) out << (d > 0 ? ", " : "") << scales[d];
    out << ']';
  } else {
    out << "Upsample(size=" << or_empty(options.size());
  }
  out << ", mode=" << mode_name(options.mode()) << ')';
}

PixelShuffleImpl::PixelShuffleImpl(const PixelShuffleOptions& settings)
    : Cloneable("PixelShuffle"), options(settings) {}

void PixelShuffleImpl::pretty_print(std::ostream& out) const {
  out << "PixelShuffle(upscale_factor=" << options.upscale_factor() << ')';
}

PixelUnshuffleImpl::PixelUnshuffleImpl(const PixelUnshuffleOptions& settings)
    : Cloneable("PixelUnshuffle"), options(settings) {}

void PixelUnshuffleImpl::pretty_print(std::ostream& out) const {
  out << "PixelUnshuffle(downscale_factor=" << options.downscale_factor() << ')';
}

}  // namespace nn
}  // namespace accrue
