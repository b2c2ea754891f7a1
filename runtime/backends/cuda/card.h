// One GPU. Nothing is created on it until work needs it.
#pragma once

#include <accrue/device.h>

#include <atomic>
#include <mutex>
#include <set>
#include <shared_mutex>

#include "kernels/cuda/cuda.h"
#include "runtime/backends/cuda/context.h"
#include "runtime/backends/cuda/staging.h"
#include "runtime/backends/cuda/streams.h"

namespace accrue::detail::gpu {

class Card {
 public:
  explicit Card(int index);

  const DeviceProperties& properties() const { return properties_; }
  int multiprocessors() const { return multiprocessors_; }

  /// Makes the card current, for operation `op`.
  ContextGuard enter(std::string_view op) { return {{op, index_}, context(op)}; }
  CUcontext context(std::string_view op);
  bool is_open() const { return context_ != nullptr; }

  // For the rest, the card is current.

  Staging& staging() { return staging_; }
  Streams& streams() { return streams_; }
  /// Lets copies to `peer` go directly, if they can.
  void reach_out_to(Site site, int peer);
  /// The caller holds `blas_mutex` for as long as it uses the handle.
  cublasHandle_t blas(Site site);

  std::mutex blas_mutex;

  enum class TensorCores : std::uint8_t { Untried, Sound, Unused };
  std::atomic<TensorCores> tensor_cores = TensorCores::Unused;

  /// A wait for the whole card would spoil accrue's own capture, so it holds the mutex and asks.
  std::shared_mutex capture_mutex;
  bool is_capturing = false;

 private:
  const int index_;
  std::string name_;
  std::string refusal_;
  DeviceProperties properties_;
  int multiprocessors_ = 0;

  std::mutex mutex_;
  std::atomic<CUcontext> context_ = nullptr;

  std::set<int> peers_tried_;
  Staging staging_;
  Streams streams_;
  cublasHandle_t blas_ = nullptr;
};

void check_blas(Site site, cublasStatus_t status, const char* call);

}  // namespace accrue::detail::gpu
