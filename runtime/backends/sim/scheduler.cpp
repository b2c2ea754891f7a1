#include "runtime/backends/sim/scheduler.h"

#include <accrue/detail/small_vector.h>

#include <algorithm>

#include "kernels/cpu/float_mode.h"
#include "runtime/core/scoped_value.h"

namespace accrue::detail::simulated {
namespace {

/// As with a GPU's launch queue, the host cannot get further ahead. It bounds the memory held.
constexpr std::size_t kMostPending = 1024;

/// One in this many calls of `advance` runs an item. Half of all seeds wait until they must.
constexpr std::uint64_t kPatience[] = {2, 8, UINT64_MAX, UINT64_MAX};

}  // namespace

Scheduler::Scheduler(std::uint64_t seed)
    : random_(seed), patience_(kPatience[random_() % std::size(kPatience)]) {}

std::size_t Scheduler::add_lane() {
  lanes_.emplace_back().priority = random_();
  return lanes_.size() - 1;
}

void Scheduler::push(std::size_t lane, Work work, Position after) {
  lanes_[lane].items.push_back({std::move(work), after, kernel::cpu::current_float_mode()});
  ++pending_;
}

void Scheduler::advance() {
  while (pending_ > kMostPending) step();
  while (pending_ > 0 && one_in(patience_)) step();
}

// An item waits only for items that were queued before it, so some lane can always go on.
std::size_t Scheduler::pick_lane() {
  SmallVector<std::size_t, 16> ready;
  for (std::size_t i = 0; i < lanes_.size(); ++i) {
    if (!lanes_[i].items.empty() && reached(lanes_[i].items.front().after)) ready.push_back(i);
  }
  const std::size_t any = ready[random_() % ready.size()];
  if (one_in(32)) lanes_[any].priority = random_();
  if (one_in(8)) return any;
  return *std::max_element(ready.begin(), ready.end(), [&](std::size_t a, std::size_t b) {
    return lanes_[a].priority < lanes_[b].priority;
  });
}

void Scheduler::step() {
  if (pending_ == 0 || running_) return;
  const std::size_t index = pick_lane();
  Lane& lane = lanes_[index];
  Work work = std::move(lane.items.front().work);
  const kernel::cpu::FloatModeGuard as_queued(lane.items.front().float_mode);
  lane.items.pop_front();
  --pending_;
  ++lane.done;
  if (!work) return;
  try {
    const ScopedValue running(running_, true);
    work();
  } catch (...) {
    failures_.push_back({{index, lane.done}, std::current_exception()});
  }
  spent_.push_back(std::move(work));
}

void Scheduler::run_until(Position position) {
  while (!running_ && !reached(position)) step();
}

void Scheduler::run_all() {
  while (!running_ && pending_ > 0) step();
}

void Scheduler::abandon() {
  for (Lane& lane : lanes_) {
    for (Item& item : lane.items) spent_.push_back(std::move(item.work));
    lane.done += lane.items.size();
    lane.items.clear();
  }
  pending_ = 0;
  failures_.clear();
}

std::exception_ptr Scheduler::take_failure(const VectorClock& clock) {
  std::exception_ptr first;
  std::erase_if(failures_, [&](const Failure& each) {
    const bool covered = each.position.count <= clock[each.position.lane];
    if (covered && !first) first = each.error;
    return covered;
  });
  return first;
}

}  // namespace accrue::detail::simulated
