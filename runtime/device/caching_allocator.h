// The stream-ordered cache of one device's memory.
#pragma once

#include <list>

#include "runtime/core/mutex.h"
#include "runtime/device/block_pool.h"
#include "runtime/device/memory_limit.h"
#include "runtime/device/platform.h"

namespace accrue::detail {

/// Any thread may call any function. Blocks are multiples of 256 bytes, and aligned to that.
///
/// Order. A block from `allocate` may be used at once on its stream, and on another stream after a
/// wait for that one. By the time of `free`, each use must be on the home stream, or before a point
/// that the home stream waits for, or on a stream in `kept_on`.
///
/// Size. The cache grows freely up to a limit of twice the most that has been in use since
/// `empty_cache`, plus 48 MiB. Only blocks under 1 MiB can take it past that, by pinning
/// segments whose gaps are too small to use, or belong to external streams.
///
/// Cost. A request is served by the first of these that works. The first takes logarithmic time,
/// needs no malloc, and calls the back end only to query fences.
///  1. The best fit among the stream's own free blocks, split to size. Unless it is exact, blocks
///     whose fences have passed are taken back first.
///  2. A block of an idle stream. Within the limit, a small request skips this.
///  3. A new segment, within the limit.
///  4. A block that is still busy, which the stream then waits for. The host does not block.
///  5. A new segment, after the unused ones have gone back to the device. The host blocks.
///
/// Graphs. A capture has a pool of its own. There, a stream is idle and a fence has passed if the
/// graph's edges say so, the limit's 48 MiB are 1, and no segment is returned before the pool dies.
/// So a long capture on several streams gains edges, and not memory.
class CachingAllocator final : public BlockCache {
 public:
  CachingAllocator(Platform& platform, Device device) : platform_(platform), device_(device) {}
  /// A capture's pool, all of whose memory counts as in use in the device's cache.
  explicit CachingAllocator(CachingAllocator* cache)
      : platform_(cache->platform_), device_(cache->device_), cache_(cache) {}
  CachingAllocator(const CachingAllocator&) = delete;
  CachingAllocator& operator=(const CachingAllocator&) = delete;
  ~CachingAllocator();

  static constexpr std::size_t block_size(std::size_t bytes) {
    return std::max<std::size_t>((bytes + 255) / 256, 1) * 256;
  }

  void* allocate(const char* op, std::size_t bytes, Stream stream) override;
  void free(void* data, ArrayRef<Keep> kept_on) noexcept override;

  /// Returns every segment that has no block in use.
  void empty_cache() noexcept;
  MemoryStats stats();
  void reset_peak();
  /// It bounds what is in use. The cache goes past it only when no segment can be returned.
  std::int64_t set_limit(std::int64_t bytes);

 private:
  using Block = BlockPool::Block;
  using Lock = std::unique_lock<Mutex>;

  /// The point that a stream has to pass before a freed block is reused.
  struct Fence {
    MarkerPtr marker;
    void* data;
  };
  using Fences = std::list<Fence, PoolAllocator<Fence>>;

  std::size_t capacity() const { return platform_.properties(device_.index()).memory; }
  std::size_t peak_with(std::size_t bytes) const {
    return std::max(most_in_use_, pool_.in_use() + bytes);
  }
  std::size_t slack() const { return std::size_t{cache_ ? 1U : 48U} << 20; }
  bool may_leave_gap(std::size_t gap, std::size_t bytes) const;
  std::size_t segment_size(std::size_t bytes) const;
  bool has_room(std::size_t bytes) const;
  Block* fit(std::size_t bytes, int stream_id) const;
  Block* find_elsewhere(std::size_t bytes, Stream stream, Lock& lock);
  Block* borrow(std::size_t bytes, Stream stream, bool from_busy);
  Block* wait_for_block(std::size_t bytes, Stream stream);
  bool pass_fence(Fences& fences, bool by_waiting, Stream asking);
  void follow(Stream stream, const Marker& marker);
  Block& hand_over(Block& block, Stream stream);
  void count_for_graphs(std::ptrdiff_t bytes);
  void check_limit(const char* op, std::size_t bytes);

  // These wait for the device, and release the lock meanwhile.
  Block* grow(std::size_t bytes, std::size_t segment_bytes, Stream stream, Lock& lock);
  void shrink(Lock& lock);

  Platform& platform_;
  const Device device_;
  CachingAllocator* const cache_ = nullptr;  // Set in a capture's pool.
  Mutex mutex_;
  BlockPool pool_;
  MemoryLimit allowed_;
  PooledMap<std::pair<int, int>, Fences> fences_;  // By device and stream, oldest first.
  std::size_t in_graphs_ = 0;
  std::size_t peak_ = 0;
  std::size_t most_in_use_ = 0;  // Since empty_cache.
};

}  // namespace accrue::detail
