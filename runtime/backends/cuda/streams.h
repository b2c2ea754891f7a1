// The streams of one card, and waiting for their work.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/backends/cuda/errors.h"

namespace accrue::detail::gpu {

/// The host program may destroy a stream of its own once it has queued its work, or capture on it.
/// So an event, the stream's tail, is recorded after each piece of accrue's work there, and stands
/// for the stream whenever the program has not named it. The card is current for every function.
class Streams {
 public:
  using Tail = std::shared_ptr<CUevent_st>;

  cudaStream_t create(Site site);

  /// A new stream may have the handle of a destroyed one, so this orders it after that one's work.
  void adopt(Site site, cudaStream_t external);
  void record_tail(Site site, cudaStream_t external);
  /// It is not recorded again while anyone holds it.
  Tail tail(cudaStream_t external);

  /// Whether the legacy stream can be used: not while a stream that it is ordered with is
  /// capturing.
  static bool can_wait();
  /// Unlike cudaDeviceSynchronize, it leaves any capture on the card valid.
  void wait_for_all(Site site);

  /// Waits for all, and returns `action` with any that were postponed, for the caller to take.
  /// Unless `can_wait`, it postpones this one too.
  std::vector<std::function<void()>> after_all(Site site, std::function<void()> action);

 private:
  std::mutex mutex_;
  std::vector<cudaStream_t> own_;
  std::map<cudaStream_t, Tail> tails_;
  std::vector<std::function<void()>> postponed_;
};

}  // namespace accrue::detail::gpu
