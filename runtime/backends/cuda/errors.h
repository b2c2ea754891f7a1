// Turning CUDA's failures into Errors.
#pragma once

#include <accrue/error.h>
#include <cuda_runtime_api.h>

#include <string>
#include <string_view>

namespace accrue::detail::gpu {

/// An operation on a device, as errors name it.
struct Site {
  [[noreturn]] void fail(std::string_view call, std::string_view problem) const {
    std::string text(op);
    text.append(": ").append(call).append(" failed on cuda:").append(std::to_string(device));
    throw Error(text.append(": ").append(problem).append("."));
  }

  void check(cudaError_t status, const char* call) const {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // Or the next launch by CUB or the host program would get the blame.
    fail(call, std::string(cudaGetErrorString(status)) + " (" + cudaGetErrorName(status) + ")");
  }

  /// For the answer to a query.
  bool is_done(cudaError_t status, const char* call) const {
    if (status == cudaErrorNotReady) return false;
    check(status, call);
    return true;
  }

  std::string_view op;
  int device;
};

}  // namespace accrue::detail::gpu

#define ACCRUE_CUDA(site, function, ...) (site).check(function(__VA_ARGS__), #function)
