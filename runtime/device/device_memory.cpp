#include "runtime/device/device_memory.h"

#include <algorithm>
#include <utility>

#include "runtime/core/scoped_value.h"
#include "runtime/device/activity.h"
#include "runtime/device/caching_allocator.h"
#include "runtime/device/capture.h"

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
  if (current_capture) {
    platform_->queue(home_);  // It is an error on another device than the capture's.
    pool_ = current_capture->pool();
  }
  data_ = allocator().allocate(op, bytes, home_);
  try {
    AccessChecker* checker = platform_->checker();
    if (checker) checker->on_assign(op, data_, CachingAllocator::block_size(bytes), home_);
  } catch (...) {
    allocator().free(data_, {});
    throw;
  }
  is_cached_ = true;
  // The block's last owner may still have work queued on the home stream.
  const auto* first = static_cast<const std::byte*>(data_);
  const MemoryRange all[] = {{this, first, first + bytes}};
  platform_->note_work(home_, all);
}

DeviceMemory::~DeviceMemory() {
  if (!is_cached_) return;
  const ScopedValue as_allocated(current_capture, pool_ ? current_capture : nullptr);
  AccessChecker* checker = platform_->checker();
  if (checker && is_stream_ordered()) checker->on_release(data_);
  allocator().free(data_, kept_on_);
}

void DeviceMemory::release_foreign(std::function<void()> deleter) noexcept {
  const ScopedValue outside(current_capture, nullptr);
  if (wrapped_bytes_ > 0) {
    platform_->backend().release_foreign(home_.device().index(), data_, wrapped_bytes_,
                                         std::move(deleter));
  } else if (deleter) {
    deleter();
  }
}

CachingAllocator& DeviceMemory::allocator() const {
  return pool_ ? *pool_ : platform_->allocator(home_.device().index());
}

// A graph's memory is reused only inside its capture, and that capture frees no other that it uses.
bool DeviceMemory::is_stream_ordered() const {
  return is_cached_ && pool() == (current_capture ? current_capture->pool().get() : nullptr);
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
  if (!is_stream_ordered()) return;
  const Queue queue = owner.queue(stream);
  AccessChecker* checker = owner.checker();
  if (checker && !checker->record_stream(data_, queue)) return;
  const std::lock_guard lock(mutex_);
  if (stream == home_) return;
  Keep* known = std::ranges::find(kept_on_, stream, &Keep::stream);
  if (known == kept_on_.end()) known = &kept_on_.emplace_back(Keep{stream, false});
  known->by_program |= current_purpose == Purpose::Program;
}

}  // namespace accrue::detail
