// What the accrue program itself needs from its worker's code.
#pragma once

#include <accrue/device.h>

#include <string>

#include "bench/peers/cuda/services.h"

namespace worker {

/// Answers requests for work on `device`. Returns the exit status.
int serve_accrue(const std::string& device, int threads);

/// Whether it is the simulator's, or a card of the tests' stand-in for CUDA.
bool is_simulated(accrue::Device device);

/// The library with cuBLAS's kernels, and the CudaServices.
inline constexpr const char* kCudaLibrary = "libaccrue_bench_cuda.so";
const CudaServices& cuda_services();
/// Where it was found. Workers in Python make their CUDA calls through it.
std::string cuda_library_path();

}  // namespace worker
