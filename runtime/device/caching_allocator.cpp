#include "runtime/device/caching_allocator.h"

#include <algorithm>

#include "runtime/core/check.h"
#include "runtime/device/capture.h"
#include "runtime/device/size_class.h"

namespace accrue::detail {
namespace {

constexpr std::size_t kSmallestSegment = std::size_t{256} << 10;

bool is_small_block(std::size_t bytes) { return bytes < (std::size_t{1} << 20); }

}  // namespace

CachingAllocator::~CachingAllocator() {
  if (cache_) cache_->count_for_graphs(-static_cast<std::ptrdiff_t>(pool_.reserved()));
  empty_cache();
}

void* CachingAllocator::allocate(const char* op, std::size_t bytes, Stream stream) {
  const std::size_t size = block_size(bytes);
  Lock lock(mutex_);
  allowed_.check(op, device_, bytes, size, pool_.in_use() + in_graphs_);
  Block* block = fit(size, stream.id());
  if (!block || (block->bytes > size && !fences_.empty())) {
    platform_.backend().check_stream(op, platform_.queue(stream));
    for (auto& [key, fences] : fences_) {
      while (pass_fence(fences, false, stream)) continue;
    }
    std::erase_if(fences_, [](const auto& each) { return each.second.empty(); });
    block = fit(size, stream.id());
  }
  if (!block && cache_) cache_->check_limit(op, bytes);
  if (!block) block = find_elsewhere(size, stream, lock);
  if (!block) {
    fail_for_memory({op, ": out of memory on ", device_, ": the device refused ", bytes,
                     " bytes, with ", pool_.in_use(), " in use by tensors and ", pool_.pinned(),
                     " in gaps between them, of its ", capacity(),
                     ". Use smaller tensors or micro-batches."});
  }
  pool_.start_use(*block, size);
  peak_ = std::max(peak_, pool_.in_use() + in_graphs_);
  most_in_use_ = std::max(most_in_use_, pool_.in_use());
  return block->data;
}

void CachingAllocator::free(void* data, ArrayRef<Keep> kept_on) noexcept {
  const Lock lock(mutex_);
  Block& block = *pool_.find(data);
  pool_.end_use(block);
  if (cache_ && !(current_capture && current_capture->pool().get() == this)) return;
  block.fences = kept_on.size();
  try {
    for (const auto [stream, by_program] : kept_on) {
      fences_[{stream.device().index(), stream.id()}].push_back(
          {by_program ? platform_.record(stream) : platform_.record_past(stream), data});
    }
    if (kept_on.empty()) pool_.give(block, block.home);
  } catch (...) {
    // A block that lacks a fence never becomes free. It goes back to the device with its segment.
  }
}

// A block pins its whole segment. While the gaps that could result stay below the peak, returning
// the unused segments always makes room within the limit.
bool CachingAllocator::may_leave_gap(std::size_t gap, std::size_t bytes) const {
  return is_small_block(bytes) || gap == 0 ||
         pool_.at_risk() + gap <= peak_with(bytes) + slack() / 2;
}

// Rounding up lets a segment serve sizes that grow slowly.
std::size_t CachingAllocator::segment_size(std::size_t bytes) const {
  const std::size_t rounded =
      SizeClass(std::max(bytes, std::min(kSmallestSegment, capacity() / 256))).bytes;
  return may_leave_gap(rounded - bytes, bytes) ? rounded : bytes;
}

bool CachingAllocator::has_room(std::size_t bytes) const {
  const std::size_t reserved = pool_.reserved() + segment_size(bytes);
  return reserved <= 2 * peak_with(bytes) + slack() &&
         std::cmp_less_equal(reserved + in_graphs_, allowed_.most());
}

CachingAllocator::Block* CachingAllocator::fit(std::size_t bytes, int stream_id) const {
  Block* block = pool_.best_fit(stream_id, is_small_block(bytes), bytes);
  if (!block) return nullptr;
  const BlockPool::Segment& segment = *block->segment;
  if (!may_leave_gap(std::max(segment.smallest, bytes) - bytes, bytes)) return nullptr;
  if (segment.in_use > 0 || segment.bytes <= segment_size(bytes)) return block;
  // Splitting an unused segment must leave room for the peak so far, and for a later, higher one.
  const std::size_t gap = segment.bytes - bytes;
  const bool crowds = pool_.pinned() + gap + most_in_use_ > capacity();
  return crowds || gap > std::max(bytes, capacity() / 8) ? nullptr : block;
}

CachingAllocator::Block* CachingAllocator::find_elsewhere(std::size_t bytes, Stream stream,
                                                          Lock& lock) {
  Block* block = nullptr;
  if (!is_small_block(bytes) || !has_room(bytes)) block = borrow(bytes, stream, false);
  if (!block && has_room(bytes)) block = grow(bytes, segment_size(bytes), stream, lock);
  if (!block) block = wait_for_block(bytes, stream);
  if (block) return block;
  cache_ ? cache_->empty_cache() : shrink(lock);
  if (has_room(bytes)) block = grow(bytes, segment_size(bytes), stream, lock);
  if (!block) block = grow(bytes, bytes, stream, lock);
  // On a full device, any gap will do.
  for (const bool small : {true, false}) {
    if (!block) block = pool_.best_fit(stream.id(), small, bytes);
  }
  return block;
}

// External streams are left alone, since the host program may have destroyed them.
CachingAllocator::Block* CachingAllocator::borrow(std::size_t bytes, Stream stream,
                                                  bool from_busy) {
  if (Block* own = fit(bytes, stream.id())) return own;
  Block* best = nullptr;
  for (int id = 0; id <= kPooledStreams; ++id) {
    Block* block = fit(bytes, id);
    if (!block || (best && best->bytes <= block->bytes)) continue;
    if (from_busy || (cache_ ? platform_.follows(stream, block->home)
                             : platform_.backend().is_idle(platform_.queue(block->home)))) {
      best = block;
    }
  }
  if (!best) return nullptr;
  if (from_busy || cache_) follow(stream, *platform_.record(best->home));
  return &hand_over(*best, stream);
}

CachingAllocator::Block* CachingAllocator::wait_for_block(std::size_t bytes, Stream stream) {
  // The oldest fences first, so that the streams still overlap as far as they can.
  for (bool passed = true; passed;) {
    if (Block* block = borrow(bytes, stream, true)) return block;
    passed = false;
    for (auto& [key, fences] : fences_) passed |= pass_fence(fences, true, stream);
  }
  // Neighbours join only within one stream, so this one takes all that the others have.
  for (int id = 0; id <= kPooledStreams; ++id) {
    for (const bool small : {true, false}) {
      Block* block = id == stream.id() ? nullptr : pool_.best_fit(id, small, 0);
      if (block) follow(stream, *platform_.record(block->home));
      for (; block; block = pool_.best_fit(id, small, 0)) hand_over(*block, stream);
    }
  }
  return fit(bytes, stream.id());
}

// Removes the first fence if it has passed, or `by_waiting`: the block's home stream waits for it.
bool CachingAllocator::pass_fence(Fences& fences, bool by_waiting, Stream asking) {
  if (fences.empty()) return false;
  const Marker& marker = *fences.front().marker;
  Block& block = *pool_.find(fences.front().data);
  AccessChecker* checker = platform_.checker();
  // The clocks miss the program's own kernels, so a graph gets the edge even if it seems to have
  // it.
  if (cache_ && !by_waiting && !platform_.follows(block.home, marker)) return false;
  if (cache_ || (by_waiting && (block.home == asking || !is_external(block.home)))) {
    follow(block.home, marker);
    if (checker) checker->on_hand_over(marker.stream, block.data, block.bytes);
  } else if (checker ? !checker->finished_with(marker.handle, block.data, block.bytes)
                     : !platform_.backend().query(marker.handle)) {
    return false;
  }
  fences.pop_front();
  if (--block.fences == 0) pool_.give(block, block.home);
  return true;
}

// Such a wait depends on timing, so neither the platform's clocks nor a checker's may count on it.
void CachingAllocator::follow(Stream stream, const Marker& marker) {
  const Queue queue = platform_.queue(stream);
  if (AccessChecker* checker = platform_.checker())
    return checker->wait_for_memory(queue, marker.handle);
  platform_.backend().wait(queue, marker.handle);
}

CachingAllocator::Block& CachingAllocator::hand_over(Block& block, Stream stream) {
  AccessChecker* checker = platform_.checker();
  if (checker) checker->on_hand_over(block.home, block.data, block.bytes);
  return pool_.give(block, stream);
}

CachingAllocator::Block* CachingAllocator::grow(std::size_t bytes, std::size_t segment_bytes,
                                                Stream stream, Lock& lock) {
  lock.unlock();
  void* data = platform_.backend().allocate(device_.index(), segment_bytes);
  if (data && cache_) cache_->count_for_graphs(static_cast<std::ptrdiff_t>(segment_bytes));
  lock.lock();
  return data ? &pool_.add_segment(data, segment_bytes, is_small_block(bytes), stream) : nullptr;
}

void CachingAllocator::count_for_graphs(std::ptrdiff_t bytes) {
  const Lock lock(mutex_);
  in_graphs_ += bytes;
  peak_ = std::max(peak_, pool_.in_use() + in_graphs_);
}

void CachingAllocator::check_limit(const char* op, std::size_t bytes) {
  const Lock lock(mutex_);
  allowed_.check(op, device_, bytes, block_size(bytes), pool_.in_use() + in_graphs_);
}

std::int64_t CachingAllocator::set_limit(std::int64_t bytes) {
  Lock lock(mutex_);
  const std::int64_t previous = allowed_.exchange(bytes);
  if (std::cmp_greater(pool_.reserved() + in_graphs_, allowed_.most())) shrink(lock);
  return previous;
}

void CachingAllocator::shrink(Lock& lock) {
  const std::vector<void*> unused = pool_.remove_unused_segments();
  for (auto& [key, fences] : fences_) {
    fences.remove_if([&](const Fence& fence) { return !pool_.find(fence.data); });
  }
  lock.unlock();
  for (void* data : unused) platform_.backend().free(device_.index(), data);
  platform_.backend().free_postponed(device_.index());
  lock.lock();
}

void CachingAllocator::empty_cache() noexcept {
  Lock lock(mutex_);
  most_in_use_ = pool_.in_use();
  shrink(lock);
}

MemoryStats CachingAllocator::stats() {
  const Lock lock(mutex_);
  return {.in_use = static_cast<std::int64_t>(pool_.in_use() + in_graphs_),
          .reserved = static_cast<std::int64_t>(pool_.reserved() + in_graphs_),
          .peak = static_cast<std::int64_t>(peak_)};
}

void CachingAllocator::reset_peak() {
  const Lock lock(mutex_);
  peak_ = pool_.in_use() + in_graphs_;
}

}  // namespace accrue::detail
