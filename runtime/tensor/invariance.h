// Whether a sample's results must not depend on the other samples of its micro-batch.
#pragma once

#include <atomic>

#include "kernels/shared.h"

namespace accrue::detail {

/// While one lives, products and sums on every thread take their invariant kernels. It cannot be
/// narrower: forward runs before an Accumulator sees the loss, and through frozen layers too.
class Invariance {
 public:
  Invariance() { ++holders_; }
  Invariance(const Invariance&) = delete;
  Invariance& operator=(const Invariance&) = delete;
  ~Invariance() { --holders_; }

  static bool is_on() { return holders_.load(std::memory_order_relaxed) > 0; }

 private:
  ACCRUE_SHARED static inline std::atomic<int> holders_ = 0;
};

}  // namespace accrue::detail
