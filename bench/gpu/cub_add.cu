#include <cub/version.cuh>

#include "bench/gpu/cub_add.h"

#if CUB_VERSION >= 200800
#include <cub/device/device_transform.cuh>
#include <cuda/std/functional>
#endif

namespace bench {

bool has_cub_add() { return CUB_VERSION >= 200800; }

cudaError_t cub_add([[maybe_unused]] float* sum, [[maybe_unused]] const float* term,
                    [[maybe_unused]] std::int64_t count, [[maybe_unused]] cudaStream_t stream) {
#if CUB_VERSION >= 200800
  return cub::DeviceTransform::Transform(
      cuda::std::make_tuple(static_cast<const float*>(sum), term), sum, count,
      cuda::std::plus<float>(), stream);
#else
  return cudaErrorNotSupported;
#endif
}

}  // namespace bench
