// What a backward pass needs to know of the Accumulator that it runs for.
#pragma once

#include <atomic>
#include <functional>

#include "runtime/core/check.h"

namespace accrue::detail {

class SumSet;

struct WindowScope {
  enum class Samples : std::uint8_t { Unknown, One, Several };

  const SumSet* sums;
  bool keeps_order = false;  ///< Whether the window is split-invariant.
  Samples samples = Samples::Unknown;
  /// If set, a pass calls it before it runs any that were queued.
  std::function<void()> before_callbacks;
};

/// Set while this thread runs a micro-batch.
ACCRUE_THREAD_LOCAL inline WindowScope* current_window = nullptr;

/// With only one, no leaf can be another Accumulator's.
ACCRUE_SHARED inline std::atomic<int> living_sum_sets = 0;

}  // namespace accrue::detail
