// Queues of deferred work, run in an order that a seed picks.
#pragma once

#include <cfenv>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "runtime/core/vector_clock.h"

namespace accrue::detail::simulated {

/// The point after the first `count` items of a lane.
struct Position {
  std::size_t lane = 0;
  std::uint64_t count = 0;
};

/// Lanes have priorities, and the highest that can go on usually does. One lane thus gets far ahead
/// of another, which a uniform choice at each step would hardly ever allow.
class Scheduler {
 public:
  using Work = std::function<void()>;

  explicit Scheduler(std::uint64_t seed);

  std::size_t add_lane();

  /// Appends work, which may be empty, that cannot start until `after` is reached. Runs nothing.
  void push(std::size_t lane, Work work, Position after = {});
  /// Lets the devices get on a little, as they do while the host is busy.
  void advance();

  bool reached(Position position) const { return lanes_[position.lane].done >= position.count; }
  /// Runs one item, if there is any.
  void step();
  void run_until(Position position);
  void run_all();
  /// Treats all queued work as done, without running it.
  void abandon();

  /// Whether this was called from inside some work.
  bool is_running() const { return running_; }
  /// The first exception from work before `clock`, if any. The others from there are dropped.
  std::exception_ptr take_failure(const VectorClock& clock);
  /// Work that is over. The caller destroys it, where its captures' destructors can do no harm.
  std::vector<Work> take_spent() { return std::exchange(spent_, {}); }

 private:
  struct Item {
    Work work;
    Position after;
    femode_t float_mode;  ///< Of the thread that queued it.
  };
  struct Lane {
    std::deque<Item> items;
    std::uint64_t done = 0;
    std::uint64_t priority = 0;
  };
  struct Failure {
    Position position;
    std::exception_ptr error;
  };

  bool one_in(std::uint64_t odds) { return random_() % odds == 0; }
  std::size_t pick_lane();

  // The standard fixes this engine's output, and no distribution is used, so seeds are portable.
  std::mt19937_64 random_;
  const std::uint64_t patience_;
  std::deque<Lane> lanes_;
  std::size_t pending_ = 0;
  bool running_ = false;
  std::vector<Failure> failures_;
  std::vector<Work> spent_;
};

}  // namespace accrue::detail::simulated
