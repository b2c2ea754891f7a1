#include "tests/standin/ptx/warp.h"

#include <algorithm>

#include "tests/standin/ptx/block.h"
#include "tests/standin/stop.h"

namespace standin::ptx {

void Warp::start(Block& block, int first_thread, int threads) {
  const Program& program = block.program;
  if (capacity_ < program.registers) {
    capacity_ = std::bit_ceil(program.registers);
    registers_ = std::make_unique_for_overwrite<Row[]>(capacity_);
  }
  local_bytes_ = program.local_bytes;
  if (local_.size() < local_bytes_ * kWarpSize) local_.resize(local_bytes_ * kWarpSize);
  // No instruction has a constant for its result.
  rows_ = {registers_.get(), const_cast<Row*>(program.constants.data())};
  block_ = &block;
  pending_copies.clear();
  first_thread_ = first_thread;
  live_ = kAllLanes >> (kWarpSize - threads);
  park(live_, 0, State::Ready);
}

void Warp::run() {
  const Instruction* const code = block_->program.code.data();
  while (switch_path()) {
    do {
      const Instruction& instruction = code[next_++];
      const Lanes lanes = active_ & (predicate(instruction.guard) ^ instruction.guard_flip);
      if (lanes != 0) instruction.run(*this, instruction, lanes);
    } while (next_ < switch_at_);
  }
  for (const Path& path : parked_) {
    if (path.state == State::Gathering) {
      stop("thread ", thread(std::countr_zero(path.lanes)),
           " waits at a warp operation for threads that never reach it");
    }
  }
}

void Warp::park(Lanes lanes, std::size_t next, State state) {
  parked_.push_back({next, lanes, state});
  active_ &= ~lanes;
  switch_at_ = 0;
}

Lanes Warp::unpark(std::size_t next, State state) {
  Lanes lanes = 0;
  std::erase_if(parked_, [&](const Path& path) {
    if (path.next != next || path.state != state) return false;
    lanes |= path.lanes;
    return true;
  });
  return lanes;
}

std::size_t Warp::earliest_ready() const {
  std::size_t earliest = kNever;
  for (const Path& path : parked_) {
    if (path.state == State::Ready) earliest = std::min(earliest, path.next);
  }
  return earliest;
}

bool Warp::switch_path() {
  if (active_ != 0) park(active_, next_, State::Ready);
  next_ = earliest_ready();
  active_ = unpark(next_, State::Ready);
  switch_at_ = earliest_ready();
  return active_ != 0;
}

void Warp::jump(Lanes lanes, std::size_t target) {
  if (lanes == active_) {
    next_ = target;
  } else {
    park(lanes, target, State::Ready);
  }
}

void Warp::exit(Lanes lanes) {
  live_ &= ~lanes;
  active_ &= ~lanes;
  switch_at_ = 0;
  for (Path& path : parked_) {
    if (path.state == State::Gathering) path.state = State::Ready;
  }
}

bool Warp::gather(Lanes members) {
  if ((members & live_ & ~active_) == 0) return true;
  const std::size_t here = next_ - 1;
  const Lanes waiting = unpark(here, State::Gathering);
  park(active_ | waiting, here, waiting != 0 ? State::Ready : State::Gathering);
  return false;
}

void Warp::wait_at_barrier(Lanes lanes) { park(lanes, next_, State::AtBarrier); }

void Warp::pass_barrier(std::optional<std::size_t>& barrier) {
  for (Path& path : parked_) {
    if (barrier.value_or(path.next) != path.next) stop("threads wait at different barriers");
    barrier = path.next;
    path.state = State::Ready;
  }
}

}  // namespace standin::ptx
