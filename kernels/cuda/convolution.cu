// Convolutions: a kernel gathers a tile of patches, and cuBLAS multiplies it.
#include "kernels/convolution_in_tiles.h"
#include "kernels/cuda/elements.cuh"

namespace accrue::detail::kernel::cuda {
namespace {

/// Large enough that a tile's launches take less time than its work.
constexpr std::int64_t kTileBytes = 32 << 20;

__global__ void patches_kernel(Elements patches, Elements x,
                               const __grid_constant__ ConvolutionShape shape, std::int64_t rows,
                               std::int64_t first, std::int64_t count) {
  for_each_index(rows * count, [&](std::int64_t i) {
    const std::int64_t source = patch_source(shape, i / count, first + i % count);
    if (x.dtype == kFloat64) {
      patches.store(i, source < 0 ? 0.0 : x.load<double>(source));
    } else {
      patches.store(i, source < 0 ? 0.0F : x.load<float>(source));
    }
  });
}

template <Op op>
void convolution(const Call& call, Context& context) {
  const ConvolutionInTiles tiles(op, call, kTileBytes);
  const Operand& x = call.reads[0];
  const std::int64_t rows = tiles.shape().groups * tiles.shape().depth();
  tiles.compute(
      context.scratch_of<std::byte>(tiles.room_bytes()),
      [&](void* patches, std::int64_t first, std::int64_t count) {
        start(context, grid_for(rows * count, context), patches_kernel, Elements(patches, x.dtype),
              x, tiles.shape(), rows, first, count);
      },
      [&](Op part, const Call& each) {
        run(part, each, context);
        return Status();
      });
}

}  // namespace

void add_convolution(Launchers& table) {
  table[Op::Convolution] = convolution<Op::Convolution>;
  table[Op::ConvolutionWeightGrad] = convolution<Op::ConvolutionWeightGrad>;
}

}  // namespace accrue::detail::kernel::cuda
