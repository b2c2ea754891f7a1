#include "bench/peers/cuda/services.h"

#include <thread>

#include "bench/peers/cuda/errors.h"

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

  void raise_last_error() const override { require_success("a launch", cudaGetLastError()); }
};

}  // namespace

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
