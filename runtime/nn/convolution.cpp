// Convolutional layers, and the functions that take their settings.
#include <accrue/nn/convolution.h>
#include <accrue/nn/init.h>

#include <cmath>

#include "runtime/core/shape.h"

namespace accrue::nn {
namespace {

/// `options` is a ConvOptions or a ConvFuncOptions.
template <std::size_t D, class Options, class Padding>
Tensor convolve(const Tensor& input, const Tensor& weight, const Tensor& bias,
                const Options& options, Padding padding) {
  using Function = Tensor (*)(const Tensor&, const Tensor&, const std::optional<Tensor>&,
                              IntArrayRef, Padding, IntArrayRef, std::int64_t);
  constexpr Function kByDimensions[] = {conv1d, conv2d, conv3d};
  return kByDimensions[D - 1](input, weight, bias, options.stride(), padding, options.dilation(),
                              options.groups());
}

template <std::size_t D, class Options>
Tensor convolve(const Tensor& input, const Tensor& weight, const Tensor& bias,
                const Options& options) {
  return options.padding().name == kSame
             ? convolve<D>(input, weight, bias, options, std::string_view("same"))
             : convolve<D>(input, weight, bias, options, IntArrayRef(*options.padding()));
}

/// `options` is a ConvTransposeOptions or a ConvTransposeFuncOptions.
template <std::size_t D, class Options>
Tensor convolve_transposed(const Tensor& input, const Tensor& weight, const Tensor& bias,
                           const Options& options, IntArrayRef output_padding) {
  constexpr std::array kByDimensions{conv_transpose1d, conv_transpose2d, conv_transpose3d};
  return kByDimensions[D - 1](input, weight, bias, options.stride(), options.padding(),
                              output_padding, options.groups(), options.dilation());
}

template <class Layer>
void make_parameters(const char* name, Layer& layer, bool transposed) {
  const auto& options = layer.options;
  const std::int64_t inputs = options.in_channels(), outputs = options.out_channels();
  const std::int64_t groups = options.groups();
  ACCRUE_CHECK(
      groups > 0 && inputs > 0 && outputs > 0 && inputs % groups == 0 && outputs % groups == 0,
      name, ": in_channels is ", inputs, " and out_channels is ", outputs,
      ", but both must be positive multiples of groups, which is ", groups, ".");
  ACCRUE_CHECK(options.padding_mode() != kConstant, name,
               ": padding_mode is kConstant. Use kZeros, kReflect, kReplicate or kCircular.");
  detail::Shape sizes{transposed ? inputs : outputs, (transposed ? outputs : inputs) / groups};
  for (const std::int64_t size : *options.kernel_size()) sizes.push_back(size);
  detail::checked_count(name, sizes);
  layer.weight = layer.register_parameter("weight", empty(sizes));
  if (options.bias()) layer.bias = layer.register_parameter("bias", empty({outputs}));
  layer.reset_parameters();
}

void draw_parameters(const Tensor& weight, const Tensor& bias) {
  const auto inputs = static_cast<double>(detail::product(weight.sizes().slice(1)));
  const double bound = inputs > 0 ? 1 / std::sqrt(inputs) : 0;
  init::uniform_(weight, -bound, bound);
  if (bias.defined()) init::uniform_(bias, -bound, bound);
}

template <std::size_t D, class Options>
void print_layer(std::ostream& out, const char* name, const Options& options,
                 const detail::PaddingSetting<D>& padding,
                 const ExpandingArray<D>& output_padding) {
  const auto print_unless = [&](std::int64_t usual, const char* key,
                                const ExpandingArray<D>& value) {
    if (value != ExpandingArray<D>(usual)) out << ", " << key << '=' << value;
  };
  out << name << '(' << options.in_channels() << ", " << options.out_channels()
      << ", kernel_size=" << options.kernel_size() << ", stride=" << options.stride();
  if (padding.name) out << (padding.name == kSame ? ", padding='same'" : ", padding='valid'");
  print_unless(0, "padding", padding);
  print_unless(1, "dilation", options.dilation());
  print_unless(0, "output_padding", output_padding);
  if (options.groups() != 1) out << ", groups=" << options.groups();
  if (!options.bias()) out << ", bias=false";
  if (const PadMode mode = options.padding_mode(); mode != kZeros) {
    out << ", padding_mode="
        << (mode == kReflect     ? "kReflect"
            : mode == kReplicate ? "kReplicate"
                                 : "kCircular");
  }
  out << ')';
}

}  // namespace

namespace functional {

Tensor conv1d(const Tensor& input, const Tensor& weight, const Conv1dFuncOptions& options) {
  return convolve<1>(input, weight, options.bias(), options);
}

Tensor conv2d(const Tensor& input, const Tensor& weight, const Conv2dFuncOptions& options) {
  return convolve<2>(input, weight, options.bias(), options);
}

Tensor conv3d(const Tensor& input, const Tensor& weight, const Conv3dFuncOptions& options) {
  return convolve<3>(input, weight, options.bias(), options);
}

Tensor conv_transpose1d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose1dFuncOptions& options) {
  return convolve_transposed<1>(input, weight, options.bias(), options, options.output_padding());
}

Tensor conv_transpose2d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose2dFuncOptions& options) {
  return convolve_transposed<2>(input, weight, options.bias(), options, options.output_padding());
}

Tensor conv_transpose3d(const Tensor& input, const Tensor& weight,
                        const ConvTranspose3dFuncOptions& options) {
  return convolve_transposed<3>(input, weight, options.bias(), options, options.output_padding());
}

}  // namespace functional
}  // namespace accrue::nn

namespace accrue::detail {

constexpr const char* kConvNames[] = {"Conv1d", "Conv2d", "Conv3d"};
constexpr const char* kTransposeNames[] = {"ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"};

template <std::size_t D>
ConvImpl<D>::ConvImpl(const nn::ConvOptions<D>& settings)
    : nn::Cloneable<ConvImpl>(kConvNames[D - 1]), options(settings) {
  ConvImpl::reset();
}

template <std::size_t D>
void ConvImpl<D>::reset() {
  ACCRUE_CHECK(options.padding().name != kSame || options.stride() == ExpandingArray<D>(1),
               kConvNames[D - 1], ": padding kSame needs a stride of 1, not ", options.stride(),
               ".");
  nn::make_parameters(kConvNames[D - 1], *this, /*transposed=*/false);
}

template <std::size_t D>
void ConvImpl<D>::reset_parameters() {
  nn::draw_parameters(weight, bias);
}

template <std::size_t D>
Tensor ConvImpl<D>::forward(const Tensor& input) const {
  return _conv_forward(input, weight);
}

template <std::size_t D>
Tensor ConvImpl<D>::_conv_forward(const Tensor& input, const Tensor& kernel) const {
  if (options.padding_mode() == kZeros) return nn::convolve<D>(input, kernel, bias, options);
  Shape pads;
  for (std::size_t d = D; d-- > 0;) {
    const std::int64_t both = options.padding().name == kSame
                                  ? (*options.dilation())[d] * ((*options.kernel_size())[d] - 1)
                                  : 2 * (*options.padding())[d];
    ACCRUE_CHECK(both >= 0, kConvNames[D - 1], ": the padding is ", IntArrayRef(*options.padding()),
                 ", but must not be negative.");
    pads.push_back(both / 2);
    pads.push_back(both - both / 2);
  }
  return nn::convolve<D>(pad(input, pads, toString(options.padding_mode())), kernel, bias, options,
                         std::string_view("valid"));
}

template <std::size_t D>
void ConvImpl<D>::pretty_print(std::ostream& out) const {
  nn::print_layer<D>(out, kConvNames[D - 1], options, options.padding(), 0);
}

template <std::size_t D>
ConvTransposeImpl<D>::ConvTransposeImpl(const nn::ConvTransposeOptions<D>& settings)
    : nn::Cloneable<ConvTransposeImpl>(kTransposeNames[D - 1]), options(settings) {
  ConvTransposeImpl::reset();
}

template <std::size_t D>
void ConvTransposeImpl<D>::reset() {
  nn::make_parameters(kTransposeNames[D - 1], *this, /*transposed=*/true);
}

template <std::size_t D>
void ConvTransposeImpl<D>::reset_parameters() {
  nn::draw_parameters(weight, bias);
}

template <std::size_t D>
Tensor ConvTransposeImpl<D>::forward(const Tensor& input,
                                     const std::optional<IntArrayRef>& output_size) const {
  constexpr const char* kName = kTransposeNames[D - 1];
  ACCRUE_CHECK(options.padding_mode() == kZeros, kName, ": the padding mode is ",
               toString(options.padding_mode()), ", but must be kZeros.");
  if (!output_size) {
    return nn::convolve_transposed<D>(input, weight, bias, options, options.output_padding());
  }
  const IntArrayRef sizes = input.sizes();
  ACCRUE_CHECK(
      sizes.size() > D && (output_size->size() == D || output_size->size() == sizes.size()), kName,
      ": output_size is ", *output_size, " for an input of shape ", sizes,
      ". Give the result's last ", D, " sizes, or all of them.");
  std::array<std::int64_t, D> extra{};
  for (std::size_t d = 0; d < D; ++d) {
    const std::int64_t stride = (*options.stride())[d];
    const std::int64_t least = (sizes[sizes.size() - D + d] - 1) * stride -
                               2 * (*options.padding())[d] +
                               (*options.dilation())[d] * ((*options.kernel_size())[d] - 1) + 1;
    const std::int64_t wanted = (*output_size)[output_size->size() - D + d];
    ACCRUE_CHECK(wanted >= least && wanted < least + stride, kName, ": output_size is ",
                 *output_size, ", but for an input of shape ", sizes, " the size ", wanted,
                 " must be from ", least, " to ", least + stride - 1, ".");
    extra[d] = wanted - least;
  }
  return nn::convolve_transposed<D>(input, weight, bias, options, extra);
}

template <std::size_t D>
void ConvTransposeImpl<D>::pretty_print(std::ostream& out) const {
  nn::print_layer<D>(out, kTransposeNames[D - 1], options, options.padding(),
                     options.output_padding());
}

template class ConvImpl<1>;
template class ConvImpl<2>;
template class ConvImpl<3>;
template class ConvTransposeImpl<1>;
template class ConvTransposeImpl<2>;
template class ConvTransposeImpl<3>;

}  // namespace accrue::detail
