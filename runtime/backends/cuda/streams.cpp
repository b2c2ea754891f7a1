#include "runtime/backends/cuda/streams.h"

#include <utility>

namespace accrue::detail::gpu {

cudaStream_t Streams::create(Site site) {
  cudaStream_t handle = nullptr;
  ACCRUE_CUDA(site, cudaStreamCreateWithFlags, &handle, cudaStreamNonBlocking);
  const std::lock_guard lock(mutex_);
  return own_.emplace_back(handle);
}

void Streams::adopt(Site site, cudaStream_t external) {
  if (const Tail last = tail(external)) {
    ACCRUE_CUDA(site, cudaStreamWaitEvent, external, last.get(), 0);
  }
  record_tail(site, external);
}

void Streams::record_tail(Site site, cudaStream_t external) {
  const std::lock_guard lock(mutex_);
  Tail& last = tails_[external];
  if (last.use_count() != 1) {
    cudaEvent_t event = nullptr;
    ACCRUE_CUDA(site, cudaEventCreateWithFlags, &event, cudaEventDisableTiming);
    last.reset(event, cudaEventDestroy);
  }
  ACCRUE_CUDA(site, cudaEventRecord, last.get(), external);
}

Streams::Tail Streams::tail(cudaStream_t external) {
  const std::lock_guard lock(mutex_);
  const auto found = tails_.find(external);
  return found == tails_.end() ? nullptr : found->second;
}

bool Streams::can_wait() {
  cudaStreamCaptureStatus status{};
  if (cudaStreamIsCapturing(cudaStreamLegacy, &status) != cudaErrorStreamCaptureImplicit)
    return true;
  cudaGetLastError();
  return false;
}

void Streams::wait_for_all(Site site) {
  std::unique_lock lock(mutex_);
  const std::vector<cudaStream_t> own = own_;
  const std::map<cudaStream_t, Tail> tails = tails_;
  lock.unlock();
  ACCRUE_CUDA(site, cudaStreamSynchronize, cudaStreamLegacy);
  for (cudaStream_t each : own) ACCRUE_CUDA(site, cudaStreamSynchronize, each);
  for (const auto& [handle, last] : tails) {
    if (last) ACCRUE_CUDA(site, cudaEventSynchronize, last.get());
  }
}

std::vector<std::function<void()>> Streams::after_all(Site site, std::function<void()> action) {
  std::unique_lock lock(mutex_);
  if (action) postponed_.push_back(std::move(action));
  if (postponed_.empty() || !can_wait()) return {};
  std::vector<std::function<void()>> actions = std::exchange(postponed_, {});
  lock.unlock();
  try {
    wait_for_all(site);
  } catch (const Error&) {
    // The card has failed for good, so nothing runs on it. Its next use will say so.
  }
  return actions;
}

}  // namespace accrue::detail::gpu
