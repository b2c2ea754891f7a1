// Pooling over the last one to three dimensions of contiguous operands of one floating type. Those
// dimensions are a plane, which is not empty in the input. All take PoolParams.
//
// MaxPool      out: y, positions?; in: x
// MaxPoolGrad  out: dx; in: gradient, positions
//   A position is the kInt32 row-major place in its plane of a window's last NaN, or else of its
//   first greatest element. No window holds only padding.
//
// AvgPool      out: y; in: x
// AvgPoolGrad  out: dx; in: gradient
//
// A plane's results do not depend on the other planes.
#pragma once

#include <cstdint>

namespace accrue::detail::kernel {

inline constexpr int kMaxPoolRank = 3;

/// Along one dimension.
struct PoolWindow {
  /// 0 means adaptive: the windows share out the input, and the other members do not apply.
  std::int32_t size = 0;
  std::int32_t stride = 1;
  std::int32_t padding = 0;
  std::int32_t dilation = 1;  ///< Always 1 for an average.
};

struct PoolParams {
  PoolWindow windows[kMaxPoolRank];
  std::int64_t divisor = 0;  ///< If 0, an average divides by its window's count of elements.
  std::int32_t rank = 0;
  bool counts_padding = false;  ///< Whether that count includes the padding.
};

}  // namespace accrue::detail::kernel
