// Takes timed samples.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "bench/results/statistics.h"

namespace cli::bench {

/// Returns the seconds that so many steps took, or nothing if the contestant has dropped out.
using Timer = std::function<std::optional<double>(std::int64_t steps)>;

/// Takes at least `rounds` samples with each timer.
using Sampler = std::function<std::vector<Samples>(const std::vector<Timer>& timers, int rounds)>;

using Clock = std::function<std::chrono::steady_clock::time_point()>;

struct Sampled {
  /// The seconds per step of each round, and nothing for a contestant that dropped out.
  std::vector<Samples> rows;
  double left_out = 0;  ///< The share of the rounds that fell in the machine's slow spells.
};

/// The timers take turns, in an order that reverses with each round, so that a drift in the
/// machine's speed favours none. Slow spells are left out, if `rounds` other rounds remain.
/// Sampling lasts a quarter of `max_seconds`, and then until every median is stable or time is up.
Sampled sample_in_turns(const std::vector<Timer>& timers, int rounds, double max_seconds,
                        const Clock& now = std::chrono::steady_clock::now);

}  // namespace cli::bench
