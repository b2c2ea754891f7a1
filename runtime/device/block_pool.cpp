#include "runtime/device/block_pool.h"

#include <utility>

namespace accrue::detail {

BlockPool::Block* BlockPool::best_fit(int stream_id, bool small, std::size_t bytes) const {
  const auto next = free_.lower_bound(Rank{stream_id, small, bytes, 0, nullptr});
  Block* block = next == free_.end() ? nullptr : next->second;
  const bool suits = block && block->home.id() == stream_id && block->segment->for_small == small;
  return suits ? block : nullptr;
}

BlockPool::Block* BlockPool::find(void* data) {
  const auto entry = blocks_.find(static_cast<std::byte*>(data));
  return entry == blocks_.end() ? nullptr : &entry->second;
}

BlockPool::Block& BlockPool::add_segment(void* data, std::size_t bytes, bool for_small,
                                         Stream home) {
  auto* const first = static_cast<std::byte*>(data);
  Segment& segment = segments_[first] = {bytes, next_serial_++, for_small, bytes};
  reserved_ += bytes;
  return give(blocks_[first] = {first, bytes, &segment, home}, home);
}

std::vector<void*> BlockPool::remove_unused_segments() {
  std::vector<void*> removed;
  removed.reserve(segments_.size());
  std::erase_if(free_, [](const auto& each) { return each.second->segment->in_use == 0; });
  std::erase_if(blocks_, [](const auto& each) { return each.second.segment->in_use == 0; });
  for (const auto& [data, segment] : segments_) {
    if (segment.in_use > 0) continue;
    removed.push_back(data);
    reserved_ -= segment.bytes;
  }
  for (void* data : removed) segments_.erase(static_cast<std::byte*>(data));
  return removed;
}

void BlockPool::start_use(Block& block, std::size_t bytes) {
  const Rank as_whole = rank(block);
  if (block.bytes > bytes) {
    Block& rest = blocks_[block.data + bytes] = {block.data + bytes, block.bytes - bytes,
                                                 block.segment, block.home, true};
    free_.emplace(rank(rest), &rest);
  }
  free_.erase(as_whole);
  block.bytes = bytes;
  block.is_free = false;
  Segment& segment = *block.segment;
  if (segment.in_use == 0) segments_in_use_ += segment.bytes;
  if (!segment.for_small && bytes < segment.smallest) {
    at_risk_ += std::exchange(segment.smallest, bytes) - bytes;
  }
  segment.in_use += bytes;
  in_use_ += bytes;
}

void BlockPool::end_use(Block& block) {
  Segment& segment = *block.segment;
  in_use_ -= block.bytes;
  segment.in_use -= block.bytes;
  if (segment.in_use > 0) return;
  segments_in_use_ -= segment.bytes;
  at_risk_ -= segment.bytes - std::exchange(segment.smallest, segment.bytes);
}

BlockPool::Block& BlockPool::give(Block& block, Stream home) {
  if (block.is_free) free_.erase(rank(block));
  const auto joins = [&](const Block& other) {
    return other.is_free && other.segment == block.segment && other.home == home;
  };
  auto entry = blocks_.find(block.data);
  if (const auto next = std::next(entry); next != blocks_.end() && joins(next->second)) {
    free_.erase(rank(next->second));
    block.bytes += next->second.bytes;
    blocks_.erase(next);
  }
  if (entry != blocks_.begin() && joins(std::prev(entry)->second)) {
    Block& previous = std::prev(entry)->second;
    free_.erase(rank(previous));
    previous.bytes += block.bytes;
    blocks_.erase(entry--);
  }
  Block& joined = entry->second;
  joined.home = home;
  joined.is_free = true;
  free_.emplace(rank(joined), &joined);
  return joined;
}

}  // namespace accrue::detail
