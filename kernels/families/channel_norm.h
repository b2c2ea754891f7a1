// Batch, group and instance norm. x is [samples, channels, ...], and it, y and their gradients are
// contiguous and of one floating type. All other operands are contiguous and of the wide type.
//
// A run is the elements of one channel of one sample. A set is the runs that share a mean and a
// biased variance: a channel of all samples, or a group of channels of one sample.
//
// ChannelNorm      out: y, mean?, variance?; in: x, weight?, bias?, mean?, variance?
//   y = (x - mean) / sqrt(variance + epsilon) * weight + bias. The statistics, one for each set,
//   are read if they are fixed, and otherwise computed and written.
// ChannelNormGrad  out: dx?, dweight?, dbias?; in: gradient, x, weight?, mean, variance
//   dweight and dbias are [samples, channels]: they hold each run's share, for the caller to sum.
//   Both are present, or with fixed statistics neither may be. dx may be the gradient's very
//   elements.
//
// Both take ChannelNormParams. A set's results do not depend on the other sets.
#pragma once

#include <cstdint>

namespace accrue::detail::kernel {

struct ChannelNormParams {
  std::int64_t groups;  ///< In each sample. 0 means that a set is a channel of all samples.
  double epsilon;
  bool is_fixed = false;  ///< The statistics do not come from x.
};

}  // namespace accrue::detail::kernel
