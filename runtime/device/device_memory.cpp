#include "runtime/device/device_memory.h"

#include <algorithm>

#include "runtime/device/caching_allocator.h"

namespace accrue::detail {

DeviceMemory::DeviceMemory(const char* op, Device device, void* data)
    : platform_(Ref<Platform>::share(&Platform::of(op, device))),
      home_(current_stream(device)),
      data_(data) {}

DeviceMemory::DeviceMemory(const char* op, Device device, std::size_t bytes)
    : DeviceMemory(op, device, nullptr) {
  if (bytes == 0) return;
  data_ = platform_->allocator(device.index()).allocate(op, bytes, home_);
  cached_bytes_ = bytes;
  platform_->backend().on_assign(op, data_, platform_->queue(home_));
  // The block's last owner may still have work queued on the home stream.
  DeviceMemory* const self[] = {this};
  platform_->note_work(home_, self);
}

DeviceMemory::~DeviceMemory() {
  if (cached_bytes_ == 0) return;
  platform_->allocator(home_.device().index()).free(data_, cached_bytes_, home_, kept_on_);
}

void DeviceMemory::keep_on(const char* op, Stream stream) {
  Platform& owner = platform(op);
  ACCRUE_CHECK(&Platform::of(op, stream) == &owner, op, ": a tensor on ", home_.device(),
               " cannot be used on ", stream, ".");
  owner.backend().record_stream(*this, owner.queue(stream));
}

void Backend::record_stream(DeviceMemory& memory, Queue queue) {
  const std::lock_guard lock(memory.mutex_);
  auto& streams = memory.kept_on_;
  if (queue.stream != memory.home_ &&
      std::find(streams.begin(), streams.end(), queue.stream) == streams.end()) {
    streams.push_back(queue.stream);
  }
}

}  // namespace accrue::detail
