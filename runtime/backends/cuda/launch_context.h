// What the kernels of one call get from the back end.
#pragma once

#include <optional>
#include <vector>

#include "runtime/backends/cuda/card.h"
#include "runtime/backends/cuda/plugin.h"

namespace accrue::detail::gpu {

/// Scratch memory comes from the device's cache, and goes back as soon as the work is queued: the
/// block's next owner comes later in the same stream.
class LaunchContext final : public kernel::cuda::Context {
 public:
  LaunchContext(const char* name, Site site, Card& card, Queue queue, const Host& host)
      : site_(site), card_(card), queue_(queue), host_(host) {
    op = name;
    stream = static_cast<cudaStream_t>(queue.handle);
    multiprocessors = card.multiprocessors();
    allow_tf32 = host.allow_tf32();
  }
  LaunchContext(const LaunchContext&) = delete;
  LaunchContext& operator=(const LaunchContext&) = delete;

  ~LaunchContext() {
    for (void* block : blocks_) {
      if (block) queue_.cache->free(block, {});
    }
  }

  void* scratch(std::size_t bytes) override {
    void*& block = blocks_.emplace_back();
    return block = queue_.cache->allocate(op, bytes, queue_.stream);
  }

  cublasHandle_t blas() override {
    if (blas_lock_) return card_.blas(site_);
    // The sizes that cuBLAS recommends. Its own pool would make results depend on other streams.
    const std::size_t bytes = std::size_t{card_.properties().capability.first >= 9 ? 32U : 4U}
                              << 20;
    workspace = {static_cast<std::byte*>(scratch(bytes)), bytes};
    blas_lock_ = std::unique_lock(card_.blas_mutex);
    cublasHandle_t handle = card_.blas(site_);
    check(cublasSetStream(handle, stream), "cublasSetStream");
    check(cublasSetWorkspace(handle, workspace.data(), bytes), "cublasSetWorkspace");
    return handle;
  }

  // The trial waits for its stream, which a capture does not allow. Threads that race here come to
  // the same verdict.
  bool has_tensor_cores() override {
    using enum Card::TensorCores;
    if (in_trial_) return *in_trial_;
    if (card_.tensor_cores == Untried && !queue_.is_captured) {
      LaunchContext trial(op, site_, card_, queue_, host_);
      trial.fault = fault;
      const char* unsound = try_tensor_cores(trial, [&](bool fast) { trial.in_trial_ = fast; });
      if (card_.tensor_cores.exchange(unsound ? Unused : Sound) == Untried && unsound) {
        host_.warn(std::string(unsound) +
                   " on the tensor cores of cuda:" + std::to_string(site_.device) +
                   " gave a wrong result in a trial. accrue will use its slower kernels.");
      }
    }
    return card_.tensor_cores == Sound;
  }

  void check(cudaError_t status, const char* call) override { site_.check(status, call); }
  void check(cublasStatus_t status, const char* call) override { check_blas(site_, status, call); }

 private:
  const Site site_;
  Card& card_;
  const Queue queue_;
  const Host& host_;
  std::optional<bool> in_trial_;
  std::vector<void*> blocks_;
  std::unique_lock<std::mutex> blas_lock_;
};

}  // namespace accrue::detail::gpu
