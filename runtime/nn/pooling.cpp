// The pooling modules, and the functions that take their options.
#include <accrue/nn/pooling.h>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::nn {
namespace {

using detail::Shape;

template <std::size_t D>
Tensor pool(const Tensor& x, const MaxPoolOptions<D>& options) {
  constexpr std::array kByRank = {max_pool1d, max_pool2d, max_pool3d};
  return kByRank[D - 1](x, options.kernel_size(), options.stride(), options.padding(),
                        options.dilation(), options.ceil_mode());
}

template <std::size_t D>
std::tuple<Tensor, Tensor> pool_with_indices(const Tensor& x, const MaxPoolOptions<D>& options) {
  constexpr std::array kByRank = {max_pool1d_with_indices, max_pool2d_with_indices,
                                  max_pool3d_with_indices};
  return kByRank[D - 1](x, options.kernel_size(), options.stride(), options.padding(),
                        options.dilation(), options.ceil_mode());
}

Tensor pool(const Tensor& x, const AvgPool1dOptions& options) {
  ACCRUE_CHECK(!options.divisor_override(), "avg_pool1d: divisor_override is ",
               *options.divisor_override(), ", but only avg_pool2d and avg_pool3d take one.");
  return avg_pool1d(x, options.kernel_size(), options.stride(), options.padding(),
                    options.ceil_mode(), options.count_include_pad());
}

template <std::size_t D>
Tensor pool(const Tensor& x, const AvgPoolOptions<D>& options) {
  return (D == 2 ? avg_pool2d : avg_pool3d)(
      x, options.kernel_size(), options.stride(), options.padding(), options.ceil_mode(),
      options.count_include_pad(), options.divisor_override());
}

/// With the input's size for each that is left out. The operation refuses an input that has none.
template <std::size_t D, class Size>
Shape output_sizes(const Tensor& x, const ExpandingArray<D, Size>& given) {
  Shape sizes;
  for (const std::optional<std::int64_t> size : *given) {
    const auto from_end = static_cast<std::int64_t>(D - sizes.size());
    sizes.push_back(size.value_or(x.defined() && x.dim() >= from_end ? x.size(-from_end) : 0));
  }
  return sizes;
}

template <class Sizes>
std::tuple<Tensor, Tensor> pool_with_indices(const Tensor& x,
                                             const AdaptiveMaxPoolOptions<Sizes>& options) {
  constexpr std::array kByRank = {adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d};
  const Shape sizes = output_sizes(x, options.output_size());
  return kByRank[sizes.size() - 1](x, sizes);
}

template <class Sizes>
Tensor pool(const Tensor& x, const AdaptiveMaxPoolOptions<Sizes>& options) {
  return std::get<0>(pool_with_indices(x, options));
}

template <class Sizes>
Tensor pool(const Tensor& x, const AdaptiveAvgPoolOptions<Sizes>& options) {
  constexpr std::array kByRank = {adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d};
  const Shape sizes = output_sizes(x, options.output_size());
  return kByRank[sizes.size() - 1](x, sizes);
}

template <std::size_t D, class Size>
void print_output_size(std::ostream& out, const ExpandingArray<D, Size>& sizes) {
  out << "(output_size=" << (D > 1 ? "[" : "");
  for (std::size_t d = 0; d < D; ++d) {
    const std::optional<std::int64_t> size = (*sizes)[d];
    out << (d > 0 ? ", " : "") << (size ? std::to_string(*size) : "None");
  }
  out << (D > 1 ? "])" : ")");
}

}  // namespace

Tensor functional::max_pool1d(const Tensor& input, const MaxPool1dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::max_pool2d(const Tensor& input, const MaxPool2dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::max_pool3d(const Tensor& input, const MaxPool3dFuncOptions& options) {
  return pool(input, options);
}

std::tuple<Tensor, Tensor> functional::max_pool1d_with_indices(
    const Tensor& input, const MaxPool1dFuncOptions& options) {
  return pool_with_indices(input, options);
}

std::tuple<Tensor, Tensor> functional::max_pool2d_with_indices(
    const Tensor& input, const MaxPool2dFuncOptions& options) {
  return pool_with_indices(input, options);
}

std::tuple<Tensor, Tensor> functional::max_pool3d_with_indices(
    const Tensor& input, const MaxPool3dFuncOptions& options) {
  return pool_with_indices(input, options);
}

Tensor functional::avg_pool1d(const Tensor& input, const AvgPool1dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::avg_pool2d(const Tensor& input, const AvgPool2dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::avg_pool3d(const Tensor& input, const AvgPool3dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::adaptive_max_pool1d(const Tensor& input,
                                       const AdaptiveMaxPool1dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::adaptive_max_pool2d(const Tensor& input,
                                       const AdaptiveMaxPool2dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::adaptive_max_pool3d(const Tensor& input,
                                       const AdaptiveMaxPool3dFuncOptions& options) {
  return pool(input, options);
}

std::tuple<Tensor, Tensor> functional::adaptive_max_pool1d_with_indices(
    const Tensor& input, const AdaptiveMaxPool1dFuncOptions& options) {
  return pool_with_indices(input, options);
}

std::tuple<Tensor, Tensor> functional::adaptive_max_pool2d_with_indices(
    const Tensor& input, const AdaptiveMaxPool2dFuncOptions& options) {
  return pool_with_indices(input, options);
}

std::tuple<Tensor, Tensor> functional::adaptive_max_pool3d_with_indices(
    const Tensor& input, const AdaptiveMaxPool3dFuncOptions& options) {
  return pool_with_indices(input, options);
}

Tensor functional::adaptive_avg_pool1d(const Tensor& input,
                                       const AdaptiveAvgPool1dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::adaptive_avg_pool2d(const Tensor& input,
                                       const AdaptiveAvgPool2dFuncOptions& options) {
  return pool(input, options);
}

Tensor functional::adaptive_avg_pool3d(const Tensor& input,
                                       const AdaptiveAvgPool3dFuncOptions& options) {
  return pool(input, options);
}

}  // namespace accrue::nn

namespace accrue::detail {

template <std::size_t D>
MaxPoolImpl<D>::MaxPoolImpl(const nn::MaxPoolOptions<D>& settings)
    : Module(concat({"MaxPool", D, "d"})), options(settings) {}

template <std::size_t D>
Tensor MaxPoolImpl<D>::forward(const Tensor& input) const {
  return nn::pool(input, options);
}

template <std::size_t D>
std::tuple<Tensor, Tensor> MaxPoolImpl<D>::forward_with_indices(const Tensor& input) const {
  return nn::pool_with_indices(input, options);
}

template <std::size_t D>
void MaxPoolImpl<D>::pretty_print(std::ostream& out) const {
  out << name() << "(kernel_size=" << options.kernel_size() << ", stride=" << options.stride()
      << ", padding=" << options.padding() << ", dilation=" << options.dilation()
      << ", ceil_mode=" << (options.ceil_mode() ? "true)" : "false)");
}

template class MaxPoolImpl<1>;
template class MaxPoolImpl<2>;
template class MaxPoolImpl<3>;

template <std::size_t D>
AvgPoolImpl<D>::AvgPoolImpl(const nn::AvgPoolOptions<D>& settings)
    : Module(concat({"AvgPool", D, "d"})), options(settings) {}

template <std::size_t D>
Tensor AvgPoolImpl<D>::forward(const Tensor& input) const {
  return nn::pool(input, options);
}

template <std::size_t D>
void AvgPoolImpl<D>::pretty_print(std::ostream& out) const {
  out << name() << "(kernel_size=" << options.kernel_size() << ", stride=" << options.stride()
      << ", padding=" << options.padding() << ')';
}

template class AvgPoolImpl<1>;
template class AvgPoolImpl<2>;
template class AvgPoolImpl<3>;

template <std::size_t D, class Sizes>
AdaptiveMaxPoolImpl<D, Sizes>::AdaptiveMaxPoolImpl(
    const nn::AdaptiveMaxPoolOptions<Sizes>& settings)
    : Module(concat({"AdaptiveMaxPool", D, "d"})), options(settings) {}

template <std::size_t D, class Sizes>
Tensor AdaptiveMaxPoolImpl<D, Sizes>::forward(const Tensor& input) const {
  return nn::pool(input, options);
}

template <std::size_t D, class Sizes>
std::tuple<Tensor, Tensor> AdaptiveMaxPoolImpl<D, Sizes>::forward_with_indices(
    const Tensor& input) const {
  return nn::pool_with_indices(input, options);
}

template <std::size_t D, class Sizes>
void AdaptiveMaxPoolImpl<D, Sizes>::pretty_print(std::ostream& out) const {
  nn::print_output_size(out << name(), options.output_size());
}

template class AdaptiveMaxPoolImpl<1, ExpandingArray<1>>;
template class AdaptiveMaxPoolImpl<2, ExpandingArrayWithOptionalElem<2>>;
template class AdaptiveMaxPoolImpl<3, ExpandingArrayWithOptionalElem<3>>;

template <std::size_t D, class Sizes>
AdaptiveAvgPoolImpl<D, Sizes>::AdaptiveAvgPoolImpl(
    const nn::AdaptiveAvgPoolOptions<Sizes>& settings)
    : Module(concat({"AdaptiveAvgPool", D, "d"})), options(settings) {}

template <std::size_t D, class Sizes>
Tensor AdaptiveAvgPoolImpl<D, Sizes>::forward(const Tensor& input) const {
  return nn::pool(input, options);
}

template <std::size_t D, class Sizes>
void AdaptiveAvgPoolImpl<D, Sizes>::pretty_print(std::ostream& out) const {
  nn::print_output_size(out << name(), options.output_size());
}

template class AdaptiveAvgPoolImpl<1, ExpandingArray<1>>;
template class AdaptiveAvgPoolImpl<2, ExpandingArrayWithOptionalElem<2>>;
template class AdaptiveAvgPoolImpl<3, ExpandingArrayWithOptionalElem<3>>;

}  // namespace accrue::detail
