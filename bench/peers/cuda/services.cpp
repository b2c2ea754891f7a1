#include "bench/peers/cuda/services.h"

#include <cstdio>
#include <thread>

#include "bench/peers/cuda/errors.h"

// Some distributions of the toolkit have the profilers' headers in packages of their own.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

namespace worker {
namespace {

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  require_success("cudaDeviceGetAttribute", cudaDeviceGetAttribute(&value, which, device));
  return value;
}

cudaEvent_t new_event() {
  cudaEvent_t event = nullptr;
  require_success("cudaEventCreate", cudaEventCreate(&event));
  return event;
}

/// It is no pushed range, which would leave out what an engine's other threads launch.
void set_range(const char* name) {
#ifdef NVTX_VERSION
  static nvtxRangeId_t range = 0;
  if (name == nullptr) return nvtxRangeEnd(range);
  range = nvtxRangeStartA(name);
#else
  if (name) std::fprintf(stderr, "'%s' has no NVTX range: accrue was built without NVTX.\n", name);
#endif
}

class Services final : public CudaServices {
 public:
  void select(int device) const override {
    require_success("cudaSetDevice", cudaSetDevice(device));
  }

  std::int64_t cache_bytes(int device) const override {
    return attribute(cudaDevAttrL2CacheSize, device);
  }

  double peak_bandwidth(int device) const override {
    const double transfers = 2e3 * attribute(cudaDevAttrMemoryClockRate, device);
    return transfers * attribute(cudaDevAttrGlobalMemoryBusWidth, device) / 8;
  }

  double time(void* stream, const std::function<void()>& work) const override {
    static cudaEvent_t start = new_event(), stop = new_event();  // A worker has one device.
    require_success("cudaEventRecord", cudaEventRecord(start, static_cast<cudaStream_t>(stream)));
    work();
    require_success("cudaEventRecord", cudaEventRecord(stop, static_cast<cudaStream_t>(stream)));
    require_success("cudaEventSynchronize", cudaEventSynchronize(stop));
    raise_last_error();
    float milliseconds = 0;
    require_success("cudaEventElapsedTime", cudaEventElapsedTime(&milliseconds, start, stop));
    return milliseconds / 1e3;
  }

  void copy(void* to, const void* from, std::int64_t bytes, void* stream) const override {
    require_success("cudaMemcpyAsync", cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice,
                                                       static_cast<cudaStream_t>(stream)));
  }

  void stall(void* stream) const override {
    const cudaHostFn_t pause = [](void*) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    };
    require_success("cudaLaunchHostFunc",
                    cudaLaunchHostFunc(static_cast<cudaStream_t>(stream), pause, nullptr));
  }

  void profile(const char* name) const override {
    require_success("profiling", static_cast<cudaError_t>(accrue_bench_profile(name)));
  }

  void raise_last_error() const override { require_success("a launch", cudaGetLastError()); }
};

}  // namespace

int accrue_bench_profile(const char* name) {
  cudaError_t status = cudaDeviceSynchronize();
  if (status == cudaSuccess && name) status = cudaProfilerStart();
  if (status != cudaSuccess) return status;
  set_range(name);
  return name ? cudaSuccess : cudaProfilerStop();
}

const CudaServices* accrue_bench_cuda() {
  static const Services services;
  return &services;
}

extern "C" const char* accrue_bench_version() {
  static const std::string version = "of CUDA " + std::to_string(CUDART_VERSION / 1000) + "." +
                                     std::to_string(CUDART_VERSION % 1000 / 10);
  return version.c_str();
}

}  // namespace worker
