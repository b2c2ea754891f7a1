// A block's shared memory, which finds the uses of it that no barrier separates.
#pragma once

#include "tests/standin/ptx/program.h"

namespace standin::ptx {

class SharedMemory {
 public:
  struct Access {
    int thread;
    bool writes;
    bool is_strong;
  };

  void start(std::size_t static_bytes, std::size_t dynamic_bytes);
  std::byte* use(std::size_t offset, std::size_t bytes, Access access);

  void on_barrier() { barrier_time_ = ++now_; }
  void on_warp_barrier(int first_thread, Lanes lanes);

 private:
  struct Use {
    std::uint64_t time : 53;
    std::uint64_t thread : 10;
    std::uint64_t is_strong : 1;
  };

  /// Warps run one after another, so the first and last readers stand for those in between.
  struct History {
    Use write;
    Use first_read;
    Use last_read;
  };

  bool races(Use earlier, Access access) const;

  std::vector<std::byte> bytes_;
  std::vector<History> history_;  // Never cleared: all of it is before a new block's start.
  std::size_t static_bytes_ = 0;
  std::size_t dynamic_bytes_ = 0;
  std::uint64_t now_ = 0;
  std::uint64_t barrier_time_ = 0;
  std::array<std::uint64_t, 1024> warp_barrier_time_{};
};

}  // namespace standin::ptx
