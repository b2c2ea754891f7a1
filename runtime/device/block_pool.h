// Splitting a device's allocations into blocks, and joining them again.
#pragma once

#include <accrue/stream.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "runtime/core/pool.h"

namespace accrue::detail {

template <class Key, class Value>
using PooledMap = std::map<Key, Value, std::less<>, PoolAllocator<std::pair<const Key, Value>>>;

/// Bookkeeping only: it has no lock and calls no back end. No choice depends on where the device
/// put a segment, so the same requests always get the same blocks.
class BlockPool {
 public:
  /// One allocation from the device.
  struct Segment {
    std::size_t bytes;
    std::uint64_t serial;
    bool for_small;        ///< Small blocks have their own segments, so that none pins a large one.
    std::size_t smallest;  ///< The smallest block put to use since it was last unused, or `bytes`.
    std::size_t in_use = 0;
  };

  /// A part of a segment. It is in use, or free, or between the two while it waits for fences.
  struct Block {
    std::byte* data;
    std::size_t bytes;
    Segment* segment;
    Stream home;  ///< Work on any other stream may not use it yet.
    bool is_free = false;
    std::size_t fences = 0;
  };

  /// The smallest free block of a stream that has at least `bytes`, or null.
  Block* best_fit(int stream_id, bool small, std::size_t bytes) const;
  /// Null if no block starts there.
  Block* find(void* data);

  /// Returns the new segment's one block, which is free.
  Block& add_segment(void* data, std::size_t bytes, bool for_small, Stream home);
  /// Forgets the segments that have no block in use, and returns them.
  std::vector<void*> remove_unused_segments();

  /// Puts the first `bytes` of a free block to use. The rest stays free.
  void start_use(Block& block, std::size_t bytes);
  void end_use(Block& block);
  /// Makes a block free for `home`, and returns it joined with its neighbours that are too.
  Block& give(Block& block, Stream home);

  std::size_t in_use() const { return in_use_; }
  std::size_t reserved() const { return reserved_; }
  /// The bytes that are not in use, but cannot be returned because their segment is.
  std::size_t pinned() const { return segments_in_use_ - in_use_; }
  /// The most that large blocks could come to pin, if only each segment's smallest stayed in use.
  std::size_t at_risk() const { return at_risk_; }

 private:
  using Rank = std::tuple<int, bool, std::size_t, std::uint64_t, std::byte*>;

  static Rank rank(const Block& block) {
    return {block.home.id(), block.segment->for_small, block.bytes, block.segment->serial,
            block.data};
  }

  PooledMap<std::byte*, Segment> segments_;
  PooledMap<std::byte*, Block> blocks_;  // They tile the segments.
  PooledMap<Rank, Block*> free_;
  std::uint64_t next_serial_ = 0;
  std::size_t in_use_ = 0;
  std::size_t reserved_ = 0;
  std::size_t at_risk_ = 0;
  std::size_t segments_in_use_ = 0;  // In bytes.
};

}  // namespace accrue::detail
