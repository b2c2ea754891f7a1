// Thirty-two threads: their registers, and where each has got to.
#pragma once

#include <bit>
#include <limits>
#include <memory>
#include <optional>

#include "tests/standin/ptx/program.h"

namespace standin::ptx {

struct Block;

template <class Visit>
[[gnu::always_inline]] inline void for_each_lane(Lanes lanes, Visit visit) {
  for (; lanes != 0; lanes &= lanes - 1) visit(std::countr_zero(lanes));
}

template <class Value>
[[gnu::always_inline]] inline void set_lanes(Row& row, Lanes lanes, Value value) {
  if (lanes != kAllLanes) return for_each_lane(lanes, [&](int lane) { row[lane] = value(lane); });
    // Reading two before writing either lets the compiler use vectors, though `row` may be a
    // source.
#pragma GCC unroll 4
  for (int lane = 0; lane < kWarpSize; lane += 2) {
    const std::uint64_t first = value(lane);
    const std::uint64_t second = value(lane + 1);
    row[lane] = first;
    row[lane + 1] = second;
  }
}

template <class Test>
Lanes lanes_where(Lanes lanes, Test test) {
  Lanes found = 0;
  for_each_lane(lanes, [&](int lane) { found |= Lanes{test(lane)} << lane; });
  return found;
}

/// Threads that branch apart become separate paths. The path that is earliest in the code runs
/// first, which brings them together again.
class Warp {
 public:
  /// Leaves in the registers whatever was there.
  void start(Block& block, int first_thread, int threads);
  /// Runs until every thread has exited or waits at a barrier.
  void run();
  bool has_exited() const { return live_ == 0; }
  /// Lets the waiting threads go on, and checks that all were at `barrier`, if that is known.
  void pass_barrier(std::optional<std::size_t>& barrier);

  Block& block() const { return *block_; }
  int thread(int lane) const { return first_thread_ + lane; }
  std::byte* local_memory(int lane) { return local_.data() + lane * local_bytes_; }

  Row& operator[](Operand operand) const { return rows_[operand.is_constant][operand.index]; }
  Lanes predicate(Operand operand) const { return static_cast<Lanes>((*this)[operand][0]); }
  void set_predicate(Operand operand, Lanes lanes, Lanes values) const {
    (*this)[operand][0] = (predicate(operand) & ~lanes) | (values & lanes);
  }

  std::size_t next_instruction() const { return next_; }
  void jump(Lanes lanes, std::size_t target);
  void exit(Lanes lanes);
  void wait_at_barrier(Lanes lanes);
  /// Whether all the live threads among `members` are at this instruction. If they are not, it is
  /// run again later.
  bool gather(Lanes members);

  /// A copy to shared memory that its thread has yet to wait for.
  struct PendingCopy {
    int lane;
    int commits;  ///< How many groups the thread has closed since.
    std::uint64_t address;
    std::uint32_t size;
    std::array<std::byte, 16> bytes;
  };
  std::vector<PendingCopy> pending_copies;

 private:
  enum class State : std::uint8_t { Ready, Gathering, AtBarrier };

  struct Path {
    std::size_t next;
    Lanes lanes;
    State state;
  };

  static constexpr std::size_t kNever = std::numeric_limits<std::size_t>::max();

  void park(Lanes lanes, std::size_t next, State state);
  Lanes unpark(std::size_t next, State state);
  std::size_t earliest_ready() const;
  bool switch_path();

  std::array<Row*, 2> rows_{};
  std::size_t next_ = 0;
  std::size_t switch_at_ = 0;
  Lanes active_ = 0;
  Lanes live_ = 0;
  std::vector<Path> parked_;

  Block* block_ = nullptr;
  int first_thread_ = 0;
  std::unique_ptr<Row[]> registers_;
  std::size_t capacity_ = 0;
  std::vector<std::byte> local_;
  std::size_t local_bytes_ = 0;
};

}  // namespace standin::ptx
