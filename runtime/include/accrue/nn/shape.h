// Layers that reshape or pad.
#pragma once

#include <accrue/expanding_array.h>
#include <accrue/nn/cloneable.h>
#include <accrue/nn/options.h>

namespace accrue {

namespace detail {

struct Pad2dOptions {
  Pad2dOptions(ExpandingArray<4> amounts) : padding_(amounts) {}

  /// Left, right, top and bottom.
  ACCRUE_SETTING(ExpandingArray<4>, padding);
};

}  // namespace detail

namespace nn {

struct FlattenOptions {
  ACCRUE_SETTING(std::int64_t, start_dim, 1);
  ACCRUE_SETTING(std::int64_t, end_dim, -1);
};

struct UnflattenOptions {
  UnflattenOptions(std::int64_t dimension, std::vector<std::int64_t> parts)
      : dim_(dimension), sizes_(std::move(parts)) {}

  ACCRUE_SETTING(std::int64_t, dim);
  ACCRUE_SETTING(std::vector<std::int64_t>, sizes);
};

using ReflectionPad2dOptions = detail::Pad2dOptions;
using ReplicationPad2dOptions = detail::Pad2dOptions;
using ZeroPad2dOptions = detail::Pad2dOptions;

namespace functional {

struct PadFuncOptions {
  PadFuncOptions(std::vector<std::int64_t> amounts) : pad_(std::move(amounts)) {}

  ACCRUE_SETTING(std::vector<std::int64_t>, pad);
  ACCRUE_SETTING(PadMode, mode, kConstant);
  ACCRUE_SETTING(double, value, 0);
};

inline Tensor pad(const Tensor& input, const PadFuncOptions& options) {
  return accrue::pad(input, options.pad(), toString(options.mode()), options.value());
}
using accrue::one_hot;

}  // namespace functional

class FlattenImpl : public Cloneable<FlattenImpl> {
 public:
  explicit FlattenImpl(const FlattenOptions& settings = {})
      : Cloneable("Flatten"), options(settings) {}

  Tensor forward(const Tensor& input) const {
    return input.flatten(options.start_dim(), options.end_dim());
  }
  void reset() override {}

  FlattenOptions options;
};
ACCRUE_DETAIL_LAYER(Flatten);

class UnflattenImpl : public Cloneable<UnflattenImpl> {
 public:
  UnflattenImpl(std::int64_t dim, std::vector<std::int64_t> sizes)
      : UnflattenImpl(UnflattenOptions(dim, std::move(sizes))) {}
  explicit UnflattenImpl(UnflattenOptions settings)
      : Cloneable("Unflatten"), options(std::move(settings)) {}

  Tensor forward(const Tensor& input) const {
    return input.unflatten(options.dim(), options.sizes());
  }
  void reset() override {}

  UnflattenOptions options;
};
ACCRUE_DETAIL_LAYER(Unflatten);

class ReflectionPad2dImpl : public Cloneable<ReflectionPad2dImpl> {
 public:
  ReflectionPad2dImpl(ExpandingArray<4> padding)
      : ReflectionPad2dImpl(ReflectionPad2dOptions(padding)) {}
  explicit ReflectionPad2dImpl(const ReflectionPad2dOptions& settings)
      : Cloneable("ReflectionPad2d"), options(settings) {}

  Tensor forward(const Tensor& input) const { return pad(input, options.padding(), "reflect"); }
  void reset() override {}

  ReflectionPad2dOptions options;
};
ACCRUE_DETAIL_LAYER(ReflectionPad2d);

class ReplicationPad2dImpl : public Cloneable<ReplicationPad2dImpl> {
 public:
  ReplicationPad2dImpl(ExpandingArray<4> padding)
      : ReplicationPad2dImpl(ReplicationPad2dOptions(padding)) {}
  explicit ReplicationPad2dImpl(const ReplicationPad2dOptions& settings)
      : Cloneable("ReplicationPad2d"), options(settings) {}

  Tensor forward(const Tensor& input) const { return pad(input, options.padding(), "replicate"); }
  void reset() override {}

  ReplicationPad2dOptions options;
};
ACCRUE_DETAIL_LAYER(ReplicationPad2d);

class ZeroPad2dImpl : public Cloneable<ZeroPad2dImpl> {
 public:
  ZeroPad2dImpl(ExpandingArray<4> padding) : ZeroPad2dImpl(ZeroPad2dOptions(padding)) {}
  explicit ZeroPad2dImpl(const ZeroPad2dOptions& settings)
      : Cloneable("ZeroPad2d"), options(settings) {}

  Tensor forward(const Tensor& input) const { return pad(input, options.padding(), "constant"); }
  void reset() override {}

  ZeroPad2dOptions options;
};
ACCRUE_DETAIL_LAYER(ZeroPad2d);

}  // namespace nn
}  // namespace accrue
