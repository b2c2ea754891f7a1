// Turns the status of a CUDA call into an exception.
#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

namespace worker {

inline void require_success(const char* call, cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string(call) + " failed: " + cudaGetErrorString(status));
}

}  // namespace worker
