#include "runtime/device/caching_allocator.h"

#include <algorithm>

#include "runtime/core/check.h"
#include "runtime/device/size_class.h"

namespace accrue::detail {

CachingAllocator::~CachingAllocator() { empty_cache(); }

void* CachingAllocator::allocate(const char* op, std::size_t bytes, Stream stream) {
  const std::size_t rounded = SizeClass(bytes).bytes;
  std::unique_lock lock(mutex_);
  std::vector<void*>& bin = bins_[{stream.id(), rounded}];
  if (bin.empty()) {
    platform_.backend().check_stream(op, platform_.queue(stream));
    collect();
  }
  void* data = nullptr;
  if (!bin.empty()) {
    data = bin.back();
    bin.pop_back();
  } else {
    lock.unlock();
    data = platform_.backend().allocate(device_.index(), rounded);
    if (!data) {
      empty_cache();
      data = platform_.backend().allocate(device_.index(), rounded);
    }
    lock.lock();
    ACCRUE_CHECK(data, op, ": out of memory on ", device_, ": the device refused ", bytes,
                 " bytes, with ", totals_.in_use,
                 " in use by tensors. Use smaller tensors or micro-batches.");
    totals_.reserved += static_cast<std::int64_t>(rounded);
  }
  totals_.in_use += static_cast<std::int64_t>(rounded);
  totals_.peak = std::max(totals_.peak, totals_.in_use);
  return data;
}

void CachingAllocator::free(void* data, std::size_t bytes, Stream home,
                            ArrayRef<Stream> kept_on) noexcept {
  const Bin bin{home.id(), SizeClass(bytes).bytes};
  const std::lock_guard lock(mutex_);
  totals_.in_use -= static_cast<std::int64_t>(bin.second);
  try {
    if (kept_on.empty()) {
      bins_[bin].push_back(data);
    } else {
      defer(data, bin, kept_on);
    }
  } catch (...) {
    // Without a fence the block cannot be reused. It stays in a bin that no stream has, until the
    // cache goes back to the device.
    bins_[{-1, bin.second}].push_back(data);
  }
}

void CachingAllocator::defer(void* data, Bin bin, ArrayRef<Stream> kept_on) {
  // One more than the fences so far, so that a failure half-way leaves the block to the caller.
  const auto block = std::make_shared<Deferred>(Deferred{data, bin, 1});
  for (const Stream stream : kept_on) {
    auto fences = std::find_if(fences_.begin(), fences_.end(),
                               [&](const Fences& each) { return each.stream == stream; });
    Fences& chosen = fences == fences_.end() ? fences_.emplace_back() : *fences;
    chosen.stream = stream;
    chosen.pending.push_back({platform_.record(stream), block});
    ++block->streams_left;
  }
  --block->streams_left;
}

void CachingAllocator::collect() {
  for (Fences& fences : fences_) {
    for (auto& pending = fences.pending; !pending.empty(); pending.pop_front()) {
      Deferred& block = *pending.front().block;
      if (!platform_.backend().finished_with(pending.front().marker->handle, block.data)) break;
      if (block.streams_left == 1) bins_[block.bin].push_back(block.data);
      --block.streams_left;
    }
  }
}

void CachingAllocator::release(void* data, std::size_t bytes) noexcept {
  platform_.backend().free(device_.index(), data);
  const std::lock_guard lock(mutex_);
  totals_.reserved -= static_cast<std::int64_t>(bytes);
}

void CachingAllocator::empty_cache() noexcept {
  std::unique_lock lock(mutex_);
  const auto bins = std::exchange(bins_, {});
  const auto all_fences = std::exchange(fences_, {});
  lock.unlock();
  for (const Fences& fences : all_fences) {
    for (const Fence& fence : fences.pending) {
      if (--fence.block->streams_left == 0) release(fence.block->data, fence.block->bin.second);
    }
  }
  for (const auto& [bin, blocks] : bins) {
    for (void* data : blocks) release(data, bin.second);
  }
}

MemoryStats CachingAllocator::stats() {
  const std::lock_guard lock(mutex_);
  return totals_;
}

void CachingAllocator::reset_peak() {
  const std::lock_guard lock(mutex_);
  totals_.peak = totals_.in_use;
}

}  // namespace accrue::detail
