#include "runtime/device/device_memory.h"

#include <algorithm>

#include "runtime/device/caching_allocator.h"

namespace accrue::detail {

DeviceMemory::DeviceMemory(const char* op, Device device, void* data, std::size_t bytes)
    : platform_(Ref<Platform>::share(&Platform::of(op, device))),
      home_(current_stream(device)),
      data_(data),
      wrapped_bytes_(bytes) {
  if (bytes > 0) platform_->backend().check_foreign(op, device.index(), data);
}

DeviceMemory::DeviceMemory(const char* op, Device device, std::size_t bytes)
    : DeviceMemory(op, device, nullptr, 0) {
  if (bytes == 0) return;
  CachingAllocator& allocator = platform_->allocator(device.index());
  data_ = allocator.allocate(op, bytes, home_);
  try {
    AccessChecker* checker = platform_->checker();
    if (checker) checker->on_assign(op, data_, CachingAllocator::block_size(bytes), home_);
  } catch (...) {
    allocator.free(data_, {});
    throw;
  }
  is_cached_ = true;
  // The block's last owner may still have work queued on the home stream.
  const auto* first = static_cast<const std::byte*>(data_);
  const MemoryRange all[] = {{this, first, first + bytes}};
  platform_->note_work(home_, all);
}

DeviceMemory::~DeviceMemory() {
  if (wrapped_bytes_ > 0)
    platform_->backend().release_foreign(home_.device().index(), data_, wrapped_bytes_,
                                         has_deleter);
  if (!is_cached_) return;
  if (AccessChecker* checker = platform_->checker()) checker->on_release(data_);
  platform_->allocator(home_.device().index()).free(data_, kept_on_);
}

// Ranges are kept apart so that streams which fill slices of one buffer need not wait for each
// other. Beyond a limit, a stream's ranges are merged, which can only add waits.
void DeviceMemory::note(Use use) {
  constexpr std::size_t kMostUses = 512;
  const bool merges = uses_.size() >= kMostUses;
  for (std::size_t i = uses_.size(); i-- > 0;) {
    const Use& old = uses_[i];
    if (old.timeline != use.timeline) continue;
    if (!merges && (old.begin < use.begin || old.end > use.end)) continue;
    use.begin = std::min(use.begin, old.begin);
    use.end = std::max(use.end, old.end);
    uses_[i] = uses_.back();
    uses_.pop_back();
  }
  uses_.push_back(use);
}

void DeviceMemory::keep_on(const char* op, Stream stream) {
  Platform& owner = platform(op);
  ACCRUE_CHECK(&Platform::of(op, stream) == &owner, op, ": a tensor on ", home_.device(),
               " cannot be used on ", stream, ".");
  if (!is_cached_) return;
  const Queue queue = owner.queue(stream);
  AccessChecker* checker = owner.checker();
  if (checker && !checker->record_stream(data_, queue)) return;
  const std::lock_guard lock(mutex_);
  if (stream != home_ && std::find(kept_on_.begin(), kept_on_.end(), stream) == kept_on_.end()) {
    kept_on_.push_back(stream);
  }
}

}  // namespace accrue::detail
