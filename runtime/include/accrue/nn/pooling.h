// Pooling as modules, and as functions that take options. ops/pooling.h describes what each
// computes.
#pragma once

#include <accrue/detail/setting.h>
#include <accrue/expanding_array.h>
#include <accrue/nn/cloneable.h>
#include <accrue/ops/pooling.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <optional>
#include <tuple>
#include <vector>

namespace accrue {

/// An ExpandingArray of sizes, any of which may be `std::nullopt`.
template <std::size_t D>
class ExpandingArrayWithOptionalElem : public ExpandingArray<D, std::optional<std::int64_t>> {
  using Base = ExpandingArray<D, std::optional<std::int64_t>>;

 public:
  using Base::Base;
  ExpandingArrayWithOptionalElem(const ExpandingArray<D>& sizes) : Base(std::nullopt) {
    for (std::size_t d = 0; d < D; ++d) (**this)[d] = (*sizes)[d];
  }
  ExpandingArrayWithOptionalElem(std::int64_t size) : Base(size) {}
  ExpandingArrayWithOptionalElem(IntArrayRef sizes)
      : ExpandingArrayWithOptionalElem(ExpandingArray<D>(sizes)) {}
  ExpandingArrayWithOptionalElem(std::initializer_list<std::int64_t> sizes)
      : ExpandingArrayWithOptionalElem(IntArrayRef(sizes)) {}
  ExpandingArrayWithOptionalElem(const std::vector<std::int64_t>& sizes)
      : ExpandingArrayWithOptionalElem(IntArrayRef(sizes)) {}
  ExpandingArrayWithOptionalElem(const std::array<std::int64_t, D>& sizes)
      : ExpandingArrayWithOptionalElem(IntArrayRef(sizes)) {}
};

namespace nn {

template <std::size_t D>
struct MaxPoolOptions {
  MaxPoolOptions(ExpandingArray<D> size) : kernel_size_(size), stride_(size) {}

  ACCRUE_SETTING(ExpandingArray<D>, kernel_size);
  ACCRUE_SETTING(ExpandingArray<D>, stride);
  ACCRUE_SETTING(ExpandingArray<D>, padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(ExpandingArray<D>, dilation, ExpandingArray<D>(1));
  ACCRUE_SETTING(bool, ceil_mode, false);
};

template <std::size_t D>
struct AvgPoolOptions {
  AvgPoolOptions(ExpandingArray<D> size) : kernel_size_(size), stride_(size) {}

  ACCRUE_SETTING(ExpandingArray<D>, kernel_size);
  ACCRUE_SETTING(ExpandingArray<D>, stride);
  ACCRUE_SETTING(ExpandingArray<D>, padding, ExpandingArray<D>(0));
  ACCRUE_SETTING(bool, ceil_mode, false);
  ACCRUE_SETTING(bool, count_include_pad, true);
  /// Setting this for 1-D pooling is an error.
  ACCRUE_SETTING(std::optional<std::int64_t>, divisor_override);
};

template <class Sizes>
struct AdaptiveMaxPoolOptions {
  AdaptiveMaxPoolOptions(Sizes sizes) : output_size_(sizes) {}

  /// `std::nullopt` keeps the input's size.
  ACCRUE_SETTING(Sizes, output_size);
};

template <class Sizes>
struct AdaptiveAvgPoolOptions {
  AdaptiveAvgPoolOptions(Sizes sizes) : output_size_(sizes) {}

  /// `std::nullopt` keeps the input's size.
  ACCRUE_SETTING(Sizes, output_size);
};

using MaxPool1dOptions = MaxPoolOptions<1>;
using MaxPool2dOptions = MaxPoolOptions<2>;
using MaxPool3dOptions = MaxPoolOptions<3>;
using AvgPool1dOptions = AvgPoolOptions<1>;
using AvgPool2dOptions = AvgPoolOptions<2>;
using AvgPool3dOptions = AvgPoolOptions<3>;
using AdaptiveMaxPool1dOptions = AdaptiveMaxPoolOptions<ExpandingArray<1>>;
using AdaptiveMaxPool2dOptions = AdaptiveMaxPoolOptions<ExpandingArrayWithOptionalElem<2>>;
using AdaptiveMaxPool3dOptions = AdaptiveMaxPoolOptions<ExpandingArrayWithOptionalElem<3>>;
using AdaptiveAvgPool1dOptions = AdaptiveAvgPoolOptions<ExpandingArray<1>>;
using AdaptiveAvgPool2dOptions = AdaptiveAvgPoolOptions<ExpandingArrayWithOptionalElem<2>>;
using AdaptiveAvgPool3dOptions = AdaptiveAvgPoolOptions<ExpandingArrayWithOptionalElem<3>>;

namespace functional {

using MaxPool1dFuncOptions = MaxPool1dOptions;
using MaxPool2dFuncOptions = MaxPool2dOptions;
using MaxPool3dFuncOptions = MaxPool3dOptions;
using AvgPool1dFuncOptions = AvgPool1dOptions;
using AvgPool2dFuncOptions = AvgPool2dOptions;
using AvgPool3dFuncOptions = AvgPool3dOptions;
using AdaptiveMaxPool1dFuncOptions = AdaptiveMaxPool1dOptions;
using AdaptiveMaxPool2dFuncOptions = AdaptiveMaxPool2dOptions;
using AdaptiveMaxPool3dFuncOptions = AdaptiveMaxPool3dOptions;
using AdaptiveAvgPool1dFuncOptions = AdaptiveAvgPool1dOptions;
using AdaptiveAvgPool2dFuncOptions = AdaptiveAvgPool2dOptions;
using AdaptiveAvgPool3dFuncOptions = AdaptiveAvgPool3dOptions;

Tensor max_pool1d(const Tensor& input, const MaxPool1dFuncOptions& options);
Tensor max_pool2d(const Tensor& input, const MaxPool2dFuncOptions& options);
Tensor max_pool3d(const Tensor& input, const MaxPool3dFuncOptions& options);
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& input,
                                                   const MaxPool1dFuncOptions& options);
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& input,
                                                   const MaxPool2dFuncOptions& options);
std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& input,
                                                   const MaxPool3dFuncOptions& options);

Tensor avg_pool1d(const Tensor& input, const AvgPool1dFuncOptions& options);
Tensor avg_pool2d(const Tensor& input, const AvgPool2dFuncOptions& options);
Tensor avg_pool3d(const Tensor& input, const AvgPool3dFuncOptions& options);

Tensor adaptive_max_pool1d(const Tensor& input, const AdaptiveMaxPool1dFuncOptions& options);
Tensor adaptive_max_pool2d(const Tensor& input, const AdaptiveMaxPool2dFuncOptions& options);
Tensor adaptive_max_pool3d(const Tensor& input, const AdaptiveMaxPool3dFuncOptions& options);
std::tuple<Tensor, Tensor> adaptive_max_pool1d_with_indices(
    const Tensor& input, const AdaptiveMaxPool1dFuncOptions& options);
std::tuple<Tensor, Tensor> adaptive_max_pool2d_with_indices(
    const Tensor& input, const AdaptiveMaxPool2dFuncOptions& options);
std::tuple<Tensor, Tensor> adaptive_max_pool3d_with_indices(
    const Tensor& input, const AdaptiveMaxPool3dFuncOptions& options);

Tensor adaptive_avg_pool1d(const Tensor& input, const AdaptiveAvgPool1dFuncOptions& options);
Tensor adaptive_avg_pool2d(const Tensor& input, const AdaptiveAvgPool2dFuncOptions& options);
Tensor adaptive_avg_pool3d(const Tensor& input, const AdaptiveAvgPool3dFuncOptions& options);

}  // namespace functional

/// The base class of MaxPool1d, MaxPool2d and MaxPool3d.
template <std::size_t D>
class MaxPoolImpl : public Module {
 public:
  MaxPoolImpl(ExpandingArray<D> kernel_size) : MaxPoolImpl(MaxPoolOptions<D>(kernel_size)) {}
  explicit MaxPoolImpl(const MaxPoolOptions<D>& settings);

  Tensor forward(const Tensor& input) const;
  std::tuple<Tensor, Tensor> forward_with_indices(const Tensor& input) const;
  void pretty_print(std::ostream& out) const override;

  MaxPoolOptions<D> options;
};

class MaxPool1dImpl : public Cloneable<MaxPool1dImpl, MaxPoolImpl<1>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(MaxPool1d);

class MaxPool2dImpl : public Cloneable<MaxPool2dImpl, MaxPoolImpl<2>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(MaxPool2d);

class MaxPool3dImpl : public Cloneable<MaxPool3dImpl, MaxPoolImpl<3>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(MaxPool3d);

/// The base class of AvgPool1d, AvgPool2d and AvgPool3d.
template <std::size_t D>
class AvgPoolImpl : public Module {
 public:
  AvgPoolImpl(ExpandingArray<D> kernel_size) : AvgPoolImpl(AvgPoolOptions<D>(kernel_size)) {}
  explicit AvgPoolImpl(const AvgPoolOptions<D>& settings);

  Tensor forward(const Tensor& input) const;
  void pretty_print(std::ostream& out) const override;

  AvgPoolOptions<D> options;
};

class AvgPool1dImpl : public Cloneable<AvgPool1dImpl, AvgPoolImpl<1>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AvgPool1d);

class AvgPool2dImpl : public Cloneable<AvgPool2dImpl, AvgPoolImpl<2>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AvgPool2d);

class AvgPool3dImpl : public Cloneable<AvgPool3dImpl, AvgPoolImpl<3>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AvgPool3d);

/// The base class of AdaptiveMaxPool1d, AdaptiveMaxPool2d and AdaptiveMaxPool3d.
template <std::size_t D, class Sizes>
class AdaptiveMaxPoolImpl : public Module {
 public:
  AdaptiveMaxPoolImpl(Sizes output_size)
      : AdaptiveMaxPoolImpl(AdaptiveMaxPoolOptions<Sizes>(output_size)) {}
  explicit AdaptiveMaxPoolImpl(const AdaptiveMaxPoolOptions<Sizes>& settings);

  Tensor forward(const Tensor& input) const;
  std::tuple<Tensor, Tensor> forward_with_indices(const Tensor& input) const;
  void pretty_print(std::ostream& out) const override;

  AdaptiveMaxPoolOptions<Sizes> options;
};

class AdaptiveMaxPool1dImpl
    : public Cloneable<AdaptiveMaxPool1dImpl, AdaptiveMaxPoolImpl<1, ExpandingArray<1>>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AdaptiveMaxPool1d);

class AdaptiveMaxPool2dImpl
    : public Cloneable<AdaptiveMaxPool2dImpl,
                       AdaptiveMaxPoolImpl<2, ExpandingArrayWithOptionalElem<2>>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AdaptiveMaxPool2d);

class AdaptiveMaxPool3dImpl
    : public Cloneable<AdaptiveMaxPool3dImpl,
                       AdaptiveMaxPoolImpl<3, ExpandingArrayWithOptionalElem<3>>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AdaptiveMaxPool3d);

/// The base class of AdaptiveAvgPool1d, AdaptiveAvgPool2d and AdaptiveAvgPool3d.
template <std::size_t D, class Sizes>
class AdaptiveAvgPoolImpl : public Module {
 public:
  AdaptiveAvgPoolImpl(Sizes output_size)
      : AdaptiveAvgPoolImpl(AdaptiveAvgPoolOptions<Sizes>(output_size)) {}
  explicit AdaptiveAvgPoolImpl(const AdaptiveAvgPoolOptions<Sizes>& settings);

  Tensor forward(const Tensor& input) const;
  void pretty_print(std::ostream& out) const override;

  AdaptiveAvgPoolOptions<Sizes> options;
};

class AdaptiveAvgPool1dImpl
    : public Cloneable<AdaptiveAvgPool1dImpl, AdaptiveAvgPoolImpl<1, ExpandingArray<1>>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AdaptiveAvgPool1d);

class AdaptiveAvgPool2dImpl
    : public Cloneable<AdaptiveAvgPool2dImpl,
                       AdaptiveAvgPoolImpl<2, ExpandingArrayWithOptionalElem<2>>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AdaptiveAvgPool2d);

class AdaptiveAvgPool3dImpl
    : public Cloneable<AdaptiveAvgPool3dImpl,
                       AdaptiveAvgPoolImpl<3, ExpandingArrayWithOptionalElem<3>>> {
 public:
  using Cloneable::Cloneable;
  void reset() override {}
};
ACCRUE_LAYER(AdaptiveAvgPool3d);

}  // namespace nn
}  // namespace accrue
