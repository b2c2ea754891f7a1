// Convolution modules and functions, and their options.
#pragma once

#include <accrue/expanding_array.h>
#include <accrue/nn/cloneable.h>
#include <accrue/nn/options.h>

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>

namespace accrue {

/// A convolution's named paddings: kValid adds none, and kSame keeps the input's size.
enum class ConvPadding : std::uint8_t { Valid, Same };
constexpr ConvPadding kValid = ConvPadding::Valid;
constexpr ConvPadding kSame = ConvPadding::Same;

namespace detail {

/// The padding of each dimension, or a named padding, in which case the amounts are zeros.
template <std::size_t D>
struct PaddingSetting : ExpandingArray<D> {
  using ExpandingArray<D>::ExpandingArray;
  PaddingSetting(const ExpandingArray<D>& amounts) : ExpandingArray<D>(amounts) {}
  PaddingSetting(ConvPadding given) : ExpandingArray<D>(0), name(given) {}

  std::optional<ConvPadding> name;
};

}  // namespace detail

namespace nn {

template <std::size_t D>
struct ConvOptions {
  /// One number, one for each dimension, kValid or kSame.
  using padding_t = accrue::detail::PaddingSetting<D>;
  using padding_mode_t = PadMode;

  ConvOptions(std::int64_t inputs, std::int64_t outputs, ExpandingArray<D> kernel)
      : in_channels_(inputs), out_channels_(outputs), kernel_size_(kernel) {}

  ACCRUE_SETTING(std::int64_t, in_channels);
  ACCRUE_SETTING(std::int64_t, out_channels);
  ACCRUE_SETTING(ExpandingArray<D>, kernel_size, ExpandingArray<D>(1));
  ACCRUE_SETTING(ExpandingArray<D>, stride, ExpandingArray<D>(1));
  ACCRUE_SETTING(padding_t, padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(ExpandingArray<D>, dilation, ExpandingArray<D>(1));
  ACCRUE_SETTING(std::int64_t, groups, 1);
  ACCRUE_SETTING(bool, bias, true);
  /// kZeros, kReflect, kReplicate or kCircular.
  ACCRUE_SETTING(PadMode, padding_mode, kZeros);
};
using Conv1dOptions = ConvOptions<1>;
using Conv2dOptions = ConvOptions<2>;
using Conv3dOptions = ConvOptions<3>;

template <std::size_t D>
struct ConvTransposeOptions {
  using padding_mode_t = PadMode;

  ConvTransposeOptions(std::int64_t inputs, std::int64_t outputs, ExpandingArray<D> kernel)
      : in_channels_(inputs), out_channels_(outputs), kernel_size_(kernel) {}

  ACCRUE_SETTING(std::int64_t, in_channels);
  ACCRUE_SETTING(std::int64_t, out_channels);
  ACCRUE_SETTING(ExpandingArray<D>, kernel_size, ExpandingArray<D>(1));
  ACCRUE_SETTING(ExpandingArray<D>, stride, ExpandingArray<D>(1));
  ACCRUE_SETTING(ExpandingArray<D>, padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(ExpandingArray<D>, output_padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(std::int64_t, groups, 1);
  ACCRUE_SETTING(bool, bias, true);
  ACCRUE_SETTING(ExpandingArray<D>, dilation, ExpandingArray<D>(1));
  /// `forward` throws Error for any mode but kZeros.
  ACCRUE_SETTING(PadMode, padding_mode, kZeros);
};
using ConvTranspose1dOptions = ConvTransposeOptions<1>;
using ConvTranspose2dOptions = ConvTransposeOptions<2>;
using ConvTranspose3dOptions = ConvTransposeOptions<3>;

/// The implementation of `Conv1d`, `Conv2d` and `Conv3d`. The weight and the bias are initialised
/// uniformly between -1 / sqrt(n) and 1 / sqrt(n), where n is the number of elements in weight[0].
template <std::size_t D>
class ConvImpl : public Cloneable<ConvImpl<D>> {
 public:
  ConvImpl(std::int64_t in_channels, std::int64_t out_channels, ExpandingArray<D> kernel_size)
      : ConvImpl(ConvOptions<D>(in_channels, out_channels, kernel_size)) {}
  explicit ConvImpl(const ConvOptions<D>& settings);

  Tensor forward(const Tensor& input) const;
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  ConvOptions<D> options;
  Tensor weight;  ///< [out_channels, in_channels / groups, kernel_size...].
  Tensor bias;    ///< [out_channels], or undefined.

 protected:
  /// `forward` with `kernel` as the weight, for a derived layer that computes its own.
  Tensor _conv_forward(const Tensor& input, const Tensor& kernel) const;
};
using Conv1dImpl = ConvImpl<1>;
using Conv2dImpl = ConvImpl<2>;
using Conv3dImpl = ConvImpl<3>;
ACCRUE_LAYER(Conv1d);
ACCRUE_LAYER(Conv2d);
ACCRUE_LAYER(Conv3d);

/// The implementation of `ConvTranspose1d`, `ConvTranspose2d` and `ConvTranspose3d`. They are
/// initialised as convolutions are.
template <std::size_t D>
class ConvTransposeImpl : public Cloneable<ConvTransposeImpl<D>> {
 public:
  ConvTransposeImpl(std::int64_t in_channels, std::int64_t out_channels,
                    ExpandingArray<D> kernel_size)
      : ConvTransposeImpl(ConvTransposeOptions<D>(in_channels, out_channels, kernel_size)) {}
  explicit ConvTransposeImpl(const ConvTransposeOptions<D>& settings);

  /// `output_size` is the result's shape, or its last `D` sizes. It overrides `output_padding`.
  Tensor forward(const Tensor& input, const std::optional<IntArrayRef>& output_size = {}) const;
  void reset() override;
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  ConvTransposeOptions<D> options;
  Tensor weight;  ///< [in_channels, out_channels / groups, kernel_size...].
  Tensor bias;    ///< [out_channels], or undefined.
};
using ConvTranspose1dImpl = ConvTransposeImpl<1>;
using ConvTranspose2dImpl = ConvTransposeImpl<2>;
using ConvTranspose3dImpl = ConvTransposeImpl<3>;
ACCRUE_LAYER(ConvTranspose1d);
ACCRUE_LAYER(ConvTranspose2d);
ACCRUE_LAYER(ConvTranspose3d);

namespace functional {

template <std::size_t D>
struct ConvFuncOptions {
  /// One number, one for each dimension, kValid or kSame.
  using padding_t = accrue::detail::PaddingSetting<D>;

  ACCRUE_SETTING(Tensor, bias);
  ACCRUE_SETTING(ExpandingArray<D>, stride, ExpandingArray<D>(1));
  ACCRUE_SETTING(padding_t, padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(ExpandingArray<D>, dilation, ExpandingArray<D>(1));
  ACCRUE_SETTING(std::int64_t, groups, 1);
};
using Conv1dFuncOptions = ConvFuncOptions<1>;
using Conv2dFuncOptions = ConvFuncOptions<2>;
using Conv3dFuncOptions = ConvFuncOptions<3>;

template <std::size_t D>
struct ConvTransposeFuncOptions {
  ACCRUE_SETTING(Tensor, bias);
  ACCRUE_SETTING(ExpandingArray<D>, stride, ExpandingArray<D>(1));
  ACCRUE_SETTING(ExpandingArray<D>, padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(ExpandingArray<D>, output_padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(std::int64_t, groups, 1);
  ACCRUE_SETTING(ExpandingArray<D>, dilation, ExpandingArray<D>(1));
};
using ConvTranspose1dFuncOptions = ConvTransposeFuncOptions<1>;
using ConvTranspose2dFuncOptions = ConvTransposeFuncOptions<2>;
using ConvTranspose3dFuncOptions = ConvTransposeFuncOptions<3>;

Tensor conv1d(const Tensor& input, const Tensor& weight, const Conv1dFuncOptions& options = {});
Tensor conv2d(const Tensor& input, const Tensor& weight, const Conv2dFuncOptions& options = {});
Tensor conv3d(const Tensor& input, const Tensor& weight, const Conv3dFuncOptions& options = {});
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose1dFuncOptions& options = {});
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose2dFuncOptions& options = {});
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose3dFuncOptions& options = {});

}  // namespace functional
}  // namespace nn
}  // namespace accrue
