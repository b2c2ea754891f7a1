// The race checker: what is known of the order of the streams' work, and which uses of memory that
// leaves unordered. The fake accelerator and the accrue_torch package share it.
//
// Each stream counts its uses of memory, and has a vector clock: how many of every other stream's
// uses come before its next one. Two uses race if they share a byte, one of them writes, and the
// later one's clock does not reach the earlier one.
#pragma once

#include <accrue/compat/detail/fake_footprint.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

namespace accrue::compat::detail {

/// A device's index and a stream's id.
using Lane = std::pair<int, std::int64_t>;
/// The host's uses of memory are over by the time that anything else starts.
inline constexpr Lane kHostLane = {-1, 0};

/// An operation, for reports. A front end can derive from it to say more.
struct FakeOrigin {
  std::string op;
  std::size_t place = 0;  ///< The same for launches from one place in the program.
};
using FakeOriginPtr = std::shared_ptr<const FakeOrigin>;

struct FakeUse {
  FakeOriginPtr origin;
  Lane lane;
  bool writes = false;
};

struct FakeAllocation {
  FakeOriginPtr origin;
  Lane home;  ///< The stream that was current, or the host for pinned memory.
  std::int64_t bytes = 0;

  /// PyTorch's allocator has a small and a large pool for each stream, which share no memory.
  bool is_large() const { return bytes > 1 << 20; }
};

struct FakeRace {
  FakeUse earlier;
  FakeUse later;
  FakeAllocation allocation;  ///< What `earlier` used.
  bool is_reuse = false;      ///< Whether that was freed, and `later` may have the same memory.
};

class FakeOrder {
 public:
  /// Indexed by the order in which the lanes were first seen. What is missing is 0.
  using Clock = std::vector<std::uint64_t>;

  Clock now(Lane lane) { return clock_of(index_of(lane)); }
  void wait(Lane lane, const Clock& mark) { join(lanes_[index_of(lane)].clock, mark); }
  void wait_on_host(const Clock& mark) { join(host_, mark); }

  void wait_for_device(int device) {
    for (const LaneState& each : lanes_) {
      if (each.lane.first == device) wait_on_host(each.clock);
    }
  }

  /// Which freed block a caching allocator picks depends on sizes and on its history. So a new
  /// block is taken to be any that was freed to its pool, and inherits the unfinished uses of all.
  void allocate(const void* address, FakeAllocation allocation) {
    Block block{std::move(allocation), {}, {}, {}};
    for (const auto& each : pool_of(block.allocation)) {
      if (!is_over(*each)) block.inherited.push_back(each);
    }
    blocks_.insert_or_assign(address, std::move(block));
  }

  /// What holds this address, if anything does.
  const FakeAllocation* allocation_at(const void* address) {
    const auto found = find(address);
    return found == blocks_.end() ? nullptr : &found->second.allocation;
  }

  /// record_stream: the block is not reused until `lane` has done what it has when it is freed.
  /// On the block's own stream, that does nothing.
  void keep(const void* address, Lane lane) {
    const auto found = find(address);
    if (found == blocks_.end() || lane == found->second.allocation.home) return;
    std::vector<Lane>& kept_on = found->second.kept_on;
    if (std::find(kept_on.begin(), kept_on.end(), lane) == kept_on.end()) kept_on.push_back(lane);
  }

  /// Returns a use that the next work on the block's home stream would not wait for, if any.
  std::optional<FakeUse> free(const void* address) {
    auto entry = blocks_.extract(address);
    if (!entry || entry.mapped().allocation.home == kHostLane) return std::nullopt;
    const Block& block = entry.mapped();
    Clock finished = host_;
    for (const Lane& lane : block.kept_on) join(finished, now(lane));
    const Clock& home = clock_of(index_of(block.allocation.home));

    std::optional<FakeUse> early;
    for (const History& history : block.histories) {
      if (history.last.time <= at(finished, history.lane)) continue;
      if (history.last.time > at(home, history.lane)) early = history.last.use;
      leave_in_pool({history.lane, history.last, block.allocation}, home);
    }
    return early;
  }

  /// `footprint` is measured from `address`, which can be anywhere in a block. Memory that was
  /// never passed to `allocate` is not checked.
  std::vector<FakeRace> use(const FakeUse& use, const void* address, Footprint footprint) {
    const auto found = find(address);
    if (found == blocks_.end() || footprint.span() == 0) return {};
    Block& block = found->second;
    footprint.shift(distance(found->first, address));
    const std::size_t lane = index_of(use.lane);
    Clock& clock = clock_of(lane);

    std::vector<FakeRace> races;
    erase_if(block.histories,
             [&](const History& each) { return each.last.time <= at(host_, each.lane); });
    for (History& history : block.histories) {
      if ((use.writes || history.last.use.writes) && history.last.time > at(clock, history.lane)) {
        history.for_each_near(footprint, [&](const Footprint& theirs, const Timed& old) {
          if (old.time > at(clock, history.lane) && footprint.overlaps(theirs)) {
            races.push_back({old.use, use, block.allocation, false});
          }
        });
      }
      // Whatever would race with those uses will race with this one.
      if (use.writes && footprint.is_contiguous()) history.forget_inside(footprint);
    }
    if (use.writes) check_reuse(block, use, clock, races);
    if (use.lane == kHostLane) return races;

    auto own =
        std::find_if(block.histories.begin(), block.histories.end(), [&](const History& each) {
          return each.lane == lane && each.last.use.writes == use.writes;
        });
    if (own == block.histories.end()) own = block.histories.insert(own, History{lane, {}, {}});
    own->add(std::move(footprint), {use, ++clock[lane]});
    return races;
  }

 private:
  struct Timed {
    FakeUse use;
    std::uint64_t time = 0;
  };

  /// One lane's last read, or its last write, of each footprint in a block. They are sorted by the
  /// logarithm of their span, and then by their start, so that a search passes few that are far
  /// off.
  struct History {
    using Key = std::pair<int, Footprint>;

    std::size_t lane;
    Timed last;
    std::map<Key, Timed> uses;

    static int level_of(const Footprint& footprint) {
      int level = 0;
      while ((std::int64_t{1} << level) < footprint.span()) ++level;
      return level;
    }

    auto first_from(int level, std::int64_t begin) {
      return uses.lower_bound(Key(level, Footprint(begin, 0)));
    }

    void add(Footprint footprint, const Timed& timed) {
      const int level = level_of(footprint);
      last = uses[Key(level, std::move(footprint))] = timed;
    }

    template <class Visit>
    void for_each_near(const Footprint& footprint, const Visit& visit) {
      for (auto next = uses.begin(); next != uses.end();) {
        const int level = next->first.first;
        const auto end = first_from(level, footprint.end());
        auto each = first_from(level, footprint.begin() - (std::int64_t{1} << level));
        for (; each != end; ++each) visit(each->first.second, each->second);
        next = first_from(level + 1, 0);
      }
    }

    void forget_inside(const Footprint& range) {
      const int top = level_of(range);
      for (auto next = uses.begin(); next != uses.end() && next->first.first <= top;) {
        const int level = next->first.first;
        const auto end = first_from(level, range.end());
        for (auto each = first_from(level, range.begin()); each != end;) {
          each = each->first.second.end() <= range.end() ? uses.erase(each) : std::next(each);
        }
        next = first_from(level + 1, 0);
      }
    }
  };

  /// A lane's last use of a block that has been freed.
  struct Leftover {
    std::size_t lane;
    Timed last;
    FakeAllocation allocation;
    bool is_reported = false;
  };
  using Leftovers = std::vector<std::shared_ptr<Leftover>>;

  struct Block {
    FakeAllocation allocation;
    std::vector<Lane> kept_on;
    std::vector<History> histories;
    Leftovers inherited;
  };
  using Blocks = std::map<const void*, Block>;

  struct LaneState {
    Lane lane;
    Clock clock;
  };

  template <class Items, class Predicate>
  static void erase_if(Items& items, const Predicate& predicate) {
    items.erase(std::remove_if(items.begin(), items.end(), predicate), items.end());
  }

  static std::int64_t distance(const void* from, const void* to) {
    return static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(to) -
                                     reinterpret_cast<std::uintptr_t>(from));
  }

  static std::uint64_t at(const Clock& clock, std::size_t lane) {
    return lane < clock.size() ? clock[lane] : 0;
  }

  static Clock& join(Clock& clock, const Clock& other) {
    if (clock.size() < other.size()) clock.resize(other.size());
    for (std::size_t i = 0; i < other.size(); ++i) clock[i] = std::max(clock[i], other[i]);
    return clock;
  }

  std::size_t index_of(Lane lane) {
    const auto [found, is_new] = indices_.try_emplace(lane, lanes_.size());
    if (is_new) lanes_.push_back({lane, Clock(lanes_.size() + 1)});
    return found->second;
  }

  Clock& clock_of(std::size_t lane) { return join(lanes_[lane].clock, host_); }

  Blocks::iterator find(const void* address) {
    auto found = blocks_.upper_bound(address);
    if (found == blocks_.begin()) return blocks_.end();
    --found;
    return distance(found->first, address) < found->second.allocation.bytes ? found : blocks_.end();
  }

  Leftovers& pool_of(const FakeAllocation& allocation) {
    return pools_[{allocation.home, allocation.is_large()}];
  }

  bool is_over(const Leftover& leftover) const {
    return leftover.is_reported || leftover.last.time <= at(host_, leftover.lane);
  }

  /// A lane's latest leftover stands for its others. Only those that the home stream has not waited
  /// for are worth a report of their own, and then one for each place.
  void leave_in_pool(Leftover added, const Clock& home) {
    const auto stands_for = [&](const Leftover& a, const Leftover& b) {
      return a.lane == b.lane && a.last.time >= b.last.time &&
             (b.last.time <= at(home, b.lane) ||
              a.last.use.origin->place == b.last.use.origin->place);
    };
    Leftovers& pool = pool_of(added.allocation);
    erase_if(pool, [&](const auto& each) { return is_over(*each) || stands_for(added, *each); });
    const auto covers = [&](const auto& each) { return stands_for(*each, added); };
    if (std::none_of(pool.begin(), pool.end(), covers)) {
      pool.push_back(std::make_shared<Leftover>(std::move(added)));
    }
  }

  /// Only one block can really have the memory, so each leftover is reported once. It is left out
  /// if `races` already shows that the write lacks a wait for its lane.
  void check_reuse(Block& block, const FakeUse& write, const Clock& clock,
                   std::vector<FakeRace>& races) const {
    erase_if(block.inherited, [&](const auto& each) { return is_over(*each); });
    for (const auto& each : block.inherited) {
      if (each->last.time <= at(clock, each->lane)) continue;
      const bool is_known = std::any_of(races.begin(), races.end(), [&](const FakeRace& race) {
        return !race.is_reuse && race.earlier.lane == each->last.use.lane;
      });
      if (!is_known) races.push_back({each->last.use, write, each->allocation, true});
      each->is_reported = true;
    }
  }

  std::map<Lane, std::size_t> indices_;
  std::vector<LaneState> lanes_;
  Clock host_;
  Blocks blocks_;
  std::map<std::pair<Lane, bool>, Leftovers> pools_;
};

}  // namespace accrue::compat::detail
