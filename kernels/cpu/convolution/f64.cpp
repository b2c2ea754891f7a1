#include "kernels/cpu/convolution/f64.h"

#include <memory>
#include <new>

#include "kernels/convolution_in_tiles.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/parallel.h"

namespace accrue::detail::kernel::cpu {
namespace {

constexpr std::int64_t kTileBytes = 1 << 20;

void gather_row(const ConvolutionShape& shape, const double* x, std::int64_t row,
                std::int64_t first, std::int64_t count, double* to) {
  const std::int64_t stride = shape.params.stride[2];
  const std::int64_t shift =
      row % shape.kernel[2] * shape.params.dilation[2] - shape.params.padding[2];
  // A run of positions along the last dimension is padding, a strided copy, and padding again.
  for (std::int64_t i = 0, run = 0; i < count; i += run) {
    const std::int64_t position = (first + i) % shape.out[2], at = position * stride + shift;
    run = std::min(count - i, shape.out[2] - position);
    std::fill_n(to + i, run, 0.0);
    const std::int64_t begin = at < 0 ? ceil_div(-at, stride) : 0;
    const std::int64_t end = std::min(run, ceil_div(shape.in[2] - at, stride));
    const std::int64_t source = begin < end ? patch_source(shape, row, first + i + begin) : -1;
    if (source < 0) continue;
    for (std::int64_t j = begin; j < end; ++j) to[i + j] = x[source + (j - begin) * stride];
  }
}

}  // namespace

Status convolution_f64(Op op, const Call& call) noexcept {
  const ConvolutionInTiles tiles(op, call, kTileBytes);
  const ConvolutionShape& shape = tiles.shape();
  // The products have the thread's scratch memory.
  const std::unique_ptr<std::byte[]> room(new (std::nothrow) std::byte[tiles.room_bytes()]);
  if (!room) return {Status::OutOfMemory, tiles.room_bytes()};
  const auto gather = [&](void* patches, std::int64_t first, std::int64_t count) {
    parallel_for(shape.groups * shape.depth(), items_per_tile(count),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t row = begin; row < end; ++row) {
                     gather_row(shape, static_cast<const double*>(call.reads[0].data), row, first,
                                count, static_cast<double*>(patches) + row * count);
                   }
                 });
  };
  return tiles.compute(room.get(), std::cref(gather),
                       [](Op part, const Call& each) { return targets()[0].table[part](each); });
}

}  // namespace accrue::detail::kernel::cpu
