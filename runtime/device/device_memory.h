// The memory of one storage on a device, and which streams have used it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/core/mutex.h"
#include "runtime/core/pool.h"
#include "runtime/device/platform.h"

namespace accrue::detail {

class DeviceMemory : public Pooled {
 public:
  /// A block of the device's cache, for use on its current stream.
  DeviceMemory(const char* op, Device device, std::size_t bytes);
  /// Somebody else's memory.
  DeviceMemory(const char* op, Device device, void* data, std::size_t bytes);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  void* data() const { return data_; }
  /// The stream on which the block will be reused without a wait.
  Stream home() const { return home_; }
  /// It is an error if the memory has outlived it.
  Platform& platform(const char* op) const {
    platform_->check_live(op, "tensor");
    return *platform_;
  }

  /// Defers the block's reuse until `stream` has caught up with its release.
  void keep_on(const char* op, Stream stream);

  /// Null unless it was allocated inside a capture.
  const CachingAllocator* pool() const { return pool_.get(); }

  /// Lets go of somebody else's memory, and calls `deleter` once queued work has finished with it.
  void release_foreign(std::function<void()> deleter) noexcept;

 private:
  friend class Platform;

  /// The latest work on one stream that used some of the bytes.
  struct Use {
    std::size_t timeline;
    std::uint64_t time;
    const std::byte* begin;
    const std::byte* end;
  };

  void note(Use use);
  CachingAllocator& allocator() const;
  bool is_stream_ordered() const;

  Ref<Platform> platform_;
  std::shared_ptr<CachingAllocator> pool_;
  Stream home_;
  void* data_ = nullptr;
  bool is_cached_ = false;
  std::size_t wrapped_bytes_ = 0;
  SmallVector<Use, 2> uses_;  // Guarded by the platform.
  Mutex mutex_;
  SmallVector<Keep, 2> kept_on_;
};

}  // namespace accrue::detail
