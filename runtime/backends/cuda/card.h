// One GPU. Nothing is created on it until work needs it.
#pragma once

#include <accrue/device.h>

#include <atomic>
#include <mutex>
#include <set>

#include "kernels/cuda/cuda.h"
#include "runtime/backends/cuda/context.h"
#include "runtime/backends/cuda/staging.h"

namespace accrue::detail::gpu {

class Card {
 public:
  explicit Card(int index);

  const DeviceProperties& properties() const { return properties_; }
  int multiprocessors() const { return multiprocessors_; }

  /// Makes the card current, for operation `op`.
  ContextGuard enter(std::string_view op) { return {{op, index_}, context(op)}; }
  CUcontext context(std::string_view op);

  // For the rest, the card is current.

  Staging& staging() { return staging_; }
  /// Lets copies to `peer` go directly, if they can.
  void reach_out_to(Site site, int peer);
  /// The caller holds `blas_mutex` for as long as it uses the handle.
  cublasHandle_t blas(Site site);

  std::mutex blas_mutex;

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
  cublasHandle_t blas_ = nullptr;
};

void check_blas(Site site, cublasStatus_t status, const char* call);

}  // namespace accrue::detail::gpu
