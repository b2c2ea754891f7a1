// The operations of families/convolution.h, made of copies and products on a tile of patches at a
// time.
#pragma once

#include <functional>

#include "kernels/families/convolution.h"
#include "kernels/op.h"
#include "kernels/scalar_fn.h"

namespace accrue::detail::kernel {

/// The offset in x of an element of its patches, or -1 for padding.
ACCRUE_SCALAR_FN std::int64_t patch_source(const ConvolutionShape& shape, std::int64_t row,
                                           std::int64_t column) {
  std::int64_t offset = 0, step = 1;
  for (int d = 2; d >= 0; --d) {
    const std::int64_t at = column % shape.out[d] * shape.params.stride[d] +
                            row % shape.kernel[d] * shape.params.dilation[d] -
                            shape.params.padding[d];
    if (at < 0 || at >= shape.in[d]) return -1;
    offset += at * step;
    step *= shape.in[d];
    column /= shape.out[d];
    row /= shape.kernel[d];
  }
  return offset + (column * shape.groups * shape.channels + row) * step;
}

class ConvolutionInTiles {
 public:
  /// Writes `count` columns of the patches, from column `first` on, as a row-major matrix of x's
  /// type.
  using Gather = std::function<void(void* patches, std::int64_t first, std::int64_t count)>;
  using Run = std::function<Status(Op, const Call&)>;

  /// A tile's patches and results take about `tile_bytes`.
  ConvolutionInTiles(Op op, const Call& call, std::int64_t tile_bytes);

  const ConvolutionShape& shape() const { return shape_; }
  std::int64_t room_bytes() const { return room_bytes_; }

  /// Stops at the first operation that `run` fails.
  Status compute(std::byte* room, const Gather& gather, const Run& run) const;

 private:
  const Call& call_;
  const bool is_forward_;
  const ConvolutionShape shape_;
  std::int64_t tile_[4];  // Samples, and positions along each dimension.
  std::int64_t stage_at_, weight_at_, room_bytes_;
};

}  // namespace accrue::detail::kernel
