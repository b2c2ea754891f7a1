// sum += term, by cub::DeviceTransform.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace bench {

/// False before CUB 2.8.
bool has_cub_add();
cudaError_t cub_add(float* sum, const float* term, std::int64_t count, cudaStream_t stream);

}  // namespace bench
