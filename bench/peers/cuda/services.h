// The CUDA calls that measuring needs. They are in a library of their own, so that the accrue
// program runs where CUDA is not installed.
#pragma once

#include <cstdint>
#include <functional>

namespace worker {

class CudaServices {
 public:
  /// Makes the device current for kernels that are not accrue's.
  virtual void select(int device) const = 0;
  virtual std::int64_t cache_bytes(int device) const = 0;
  /// Bytes a second, from the memory's clock and bus.
  virtual double peak_bandwidth(int device) const = 0;

  /// The seconds between two events on `stream`, around what `work` queues there.
  virtual double time(void* stream, const std::function<void()>& work) const = 0;
  virtual void copy(void* to, const void* from, std::int64_t bytes, void* stream) const = 0;
  /// Queues a pause that is far longer than a launch takes.
  virtual void stall(void* stream) const = 0;
  /// Waits for the device. With a name, it then starts the profiler and an NVTX range; with none,
  /// it ends both.
  virtual void profile(const char* name) const = 0;
  /// Throws if a launch has failed.
  virtual void raise_last_error() const = 0;

 protected:
  ~CudaServices() = default;
};

extern "C" const CudaServices* accrue_bench_cuda();
/// CudaServices::profile, for Python. Returns a cudaError_t.
extern "C" int accrue_bench_profile(const char* name);

}  // namespace worker
