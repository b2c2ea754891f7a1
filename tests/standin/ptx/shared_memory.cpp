#include "tests/standin/ptx/shared_memory.h"

#include <algorithm>

#include "tests/standin/model/memory.h"
#include "tests/standin/ptx/warp.h"
#include "tests/standin/stop.h"

namespace standin::ptx {

void SharedMemory::start(std::size_t static_bytes, std::size_t dynamic_bytes) {
  static_bytes_ = static_bytes;
  dynamic_bytes_ = dynamic_bytes;
  if (const std::size_t end = kDynamicShared + dynamic_bytes; bytes_.size() < end) {
    bytes_.resize(end);
    history_.resize(end);
  }
  std::fill_n(bytes_.begin(), static_bytes, kPoison);
  std::fill_n(bytes_.begin() + kDynamicShared, dynamic_bytes, kPoison);
  on_barrier();
}

void SharedMemory::on_warp_barrier(int first_thread, Lanes lanes) {
  ++now_;
  for_each_lane(lanes, [&](int lane) { warp_barrier_time_[first_thread + lane] = now_; });
}

inline bool SharedMemory::races(Use earlier, Access access) const {
  const int other = earlier.thread;
  if (earlier.time < barrier_time_ || other == access.thread) return false;
  if (earlier.is_strong && access.is_strong) return false;
  return other / kWarpSize != access.thread / kWarpSize ||
         earlier.time >= std::min(warp_barrier_time_[other], warp_barrier_time_[access.thread]);
}

std::byte* SharedMemory::use(std::size_t offset, std::size_t bytes, Access access) {
  const std::size_t end = offset < kDynamicShared ? static_bytes_ : kDynamicShared + dynamic_bytes_;
  if (offset + bytes > end) stop("out of bounds: byte ", offset, " of shared memory");

  const Use now{now_, static_cast<std::uint64_t>(access.thread), access.is_strong};
  for (std::size_t at = offset; at < offset + bytes; ++at) {
    const auto check = [&](Use earlier, const char* verb) {
      if (!races(earlier, access)) return;
      stop("missing barrier: thread ", access.thread, access.writes ? " writes" : " reads",
           " byte ", at, " of shared memory, which thread ", int(earlier.thread), verb);
    };
    History& history = history_[at];
    check(history.write, " wrote");
    if (access.writes) {
      check(history.first_read, " read");
      check(history.last_read, " read");
      history = {now, {}, {}};
    } else {
      if (history.first_read.time < barrier_time_) history.first_read = now;
      history.last_read = now;
    }
  }
  return &bytes_[offset];
}

}  // namespace standin::ptx
