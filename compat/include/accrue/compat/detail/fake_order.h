// What the fake accelerator knows of the order of its streams' work.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace accrue::compat::detail {

class FakeOrder {
 public:
  /// A device's index and a stream's id.
  using Lane = std::pair<int, std::int64_t>;
  /// How much of each lane's work is known to come first.
  using Clock = std::map<Lane, std::uint64_t>;

  Clock now(Lane lane) { return join(clocks_[lane], host_); }
  void wait(Lane lane, const Clock& mark) { join(clocks_[lane], mark); }
  void wait_on_host(const Clock& mark) { join(host_, mark); }

  void wait_for_device(int device) {
    for (const auto& [lane, clock] : clocks_) {
      if (lane.first == device) wait_on_host(clock);
    }
  }

  void allocate(const void* block, Lane home) { blocks_[block] = {home, {}, {}}; }

  void keep(const void* block, Lane lane) {
    if (const auto found = blocks_.find(block); found != blocks_.end()) {
      found->second.kept_on.push_back(lane);
    }
  }

  /// A caching allocator would now give the block to the next tensor on its home stream.
  void free(const void* block) {
    auto entry = blocks_.extract(block);
    if (!entry) return;
    Clock earliest = now(entry.mapped().home);
    for (const Lane& lane : entry.mapped().kept_on) join(earliest, now(lane));
    for (const Use& use : entry.mapped().uses) {
      if (use.time <= earliest[use.lane]) continue;
      early_frees.push_back("a tensor was freed for " + name(entry.mapped().home) + " while " +
                            use.op + " may be using it on " + name(use.lane) +
                            ". Call record_stream.");
      return;
    }
  }

  /// An operation uses the bytes of `block` from offset `begin` up to `end`.
  void use(const std::string& op, Lane lane, const void* block, std::int64_t begin,
           std::int64_t end, bool writes) {
    const auto found = blocks_.find(block);
    if (found == blocks_.end() || begin == end) return;
    Clock& clock = join(clocks_[lane], host_);
    std::vector<Use>& uses = found->second.uses;
    for (const Use& old : uses) {
      const bool conflicts = (writes || old.writes) && old.begin < end && begin < old.end;
      if (!conflicts || old.time <= clock[old.lane]) continue;
      races.push_back(op + (writes ? " writes" : " reads") + " on " + name(lane) + " what " +
                      old.op + (old.writes ? " writes" : " reads") + " on " + name(old.lane) +
                      ", without waiting for it.");
    }
    const auto is_replaced = [&](const Use& old) {
      return begin <= old.begin && old.end <= end && (writes || (!old.writes && old.lane == lane));
    };
    uses.erase(std::remove_if(uses.begin(), uses.end(), is_replaced), uses.end());
    uses.push_back({op, lane, ++clock[lane], begin, end, writes});
  }

  std::vector<std::string> races;
  std::vector<std::string> early_frees;

 private:
  struct Use {
    std::string op;
    Lane lane;
    std::uint64_t time;
    std::int64_t begin;
    std::int64_t end;
    bool writes;
  };
  struct Block {
    Lane home;
    std::vector<Lane> kept_on;
    std::vector<Use> uses;
  };

  static Clock& join(Clock& clock, const Clock& other) {
    for (const auto& [lane, time] : other) clock[lane] = std::max(clock[lane], time);
    return clock;
  }

  static std::string name(Lane lane) {
    return "stream " + std::to_string(lane.second) + " of device " + std::to_string(lane.first);
  }

  std::map<Lane, Clock> clocks_;
  Clock host_;
  std::map<const void*, Block> blocks_;
};

}  // namespace accrue::compat::detail
