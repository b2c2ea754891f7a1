// The stream-ordered cache of one device's memory.
#pragma once

#include <accrue/values.h>

#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/core/mutex.h"
#include "runtime/device/platform.h"

namespace accrue::detail {

/// A freed block goes back to the stream that it was allocated for. Work there runs in order, so
/// the block is reused at once, with no event. A block that other streams were told to keep waits
/// until each of them has passed the point of its release.
class CachingAllocator final : public BlockCache {
 public:
  CachingAllocator(Platform& platform, Device device) : platform_(platform), device_(device) {}
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator();

  void* allocate(const char* op, std::size_t bytes, Stream stream) override;
  void free(void* data, std::size_t bytes, Stream home, ArrayRef<Stream> kept_on) noexcept override;

  void empty_cache() noexcept;
  MemoryStats stats();
  void reset_peak();

 private:
  /// A stream's id and a block size.
  using Bin = std::pair<int, std::size_t>;

  struct Deferred {
    void* data;
    Bin bin;
    std::size_t streams_left;
  };
  struct Fence {
    MarkerPtr marker;
    std::shared_ptr<Deferred> block;
  };
  /// Fences on one stream pass in order, so only the first needs asking about.
  struct Fences {
    Stream stream;
    std::deque<Fence> pending;
  };

  void defer(void* data, Bin bin, ArrayRef<Stream> kept_on);
  void collect();
  /// It waits for the device, so it is called without the lock.
  void release(void* data, std::size_t bytes) noexcept;

  Platform& platform_;
  const Device device_;
  Mutex mutex_;
  std::map<Bin, std::vector<void*>> bins_;
  std::deque<Fences> fences_;
  MemoryStats totals_;
};

}  // namespace accrue::detail
