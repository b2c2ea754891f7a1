// How far each of several timelines is known to have got.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace accrue::detail {

class VectorClock {
 public:
  std::uint64_t operator[](std::size_t timeline) const {
    return timeline < ticks_.size() ? ticks_[timeline] : 0;
  }

  /// Advances one timeline, and returns its new time. The first is 1.
  std::uint64_t tick(std::size_t timeline) {
    if (timeline >= ticks_.size()) ticks_.resize(timeline + 1);
    return ++ticks_[timeline];
  }

  /// Learns all that `other` knows.
  void join(const VectorClock& other) {
    if (other.ticks_.size() > ticks_.size()) ticks_.resize(other.ticks_.size());
    for (std::size_t i = 0; i < other.ticks_.size(); ++i) {
      ticks_[i] = std::max(ticks_[i], other.ticks_[i]);
    }
  }

 private:
  std::vector<std::uint64_t> ticks_;
};

}  // namespace accrue::detail
