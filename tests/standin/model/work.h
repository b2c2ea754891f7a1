// One kernel, copy or library call, and the exact bytes that it uses.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "tests/standin/model/memory.h"
#include "tests/standin/stop.h"

namespace standin {

struct Stream;

class Work {
 public:
  /// A copy reaches the memory of any device. A kernel needs peer access.
  enum class Kind { Kernel, Copy };

  /// `name` must last as long as the process.
  Work(const char* name, Stream& stream, Kind kind);
  /// Stops the program if any of the uses races with other work.
  ~Work();

  /// Checks bounds and ownership, and returns where the bytes are kept. Strong uses of pinned
  /// memory may race: that is how kernels on any stream raise a flag for the host.
  [[gnu::always_inline]] std::byte* use(Address address, std::size_t size, bool writes,
                                        bool is_strong = false) {
    Allocation& last = last_[writes];
    if (address < last.address || address + size > last.bytes().end || last.is_pinned()) {
      last = admit({address, address + size}, writes);
    }
    if (!is_strong || !last.is_pinned()) {
      std::vector<Bytes>& runs = runs_[writes];
      if (!runs.empty() && runs.back().begin <= address && address <= runs.back().end) {
        runs.back().end = std::max(runs.back().end, address + size);
      } else {
        if (runs.size() == runs.capacity() && runs.size() >= kManyRuns) {
          merge(runs);
          runs.reserve(2 * runs.size());
        }
        runs.push_back({address, address + size});
      }
    }
    return last.storage + (address - last.address);
  }

 private:
  static constexpr std::size_t kManyRuns = 1 << 16;

  static void merge(std::vector<Bytes>& runs);
  const Allocation& admit(Bytes bytes, bool writes) const;
  void check_order(bool writes);

  const char* name_;
  Blame blame_;
  Stream& stream_;
  Kind kind_;
  // Of reads, and of writes.
  std::array<Allocation, 2> last_;
  std::array<std::vector<Bytes>, 2> runs_;
};

}  // namespace standin
