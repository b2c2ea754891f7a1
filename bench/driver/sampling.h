// Takes timed samples.
#pragma once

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

/// Gives the seconds per step of each round. The timers take turns, in an order that reverses with
/// each round, so that a drift in the machine's speed favours none. After the rounds that were
/// asked for, it goes on until every median has settled or `max_seconds` have passed. After a
/// quarter of that time, it is enough that they are stable.
std::vector<Samples> sample_in_turns(const std::vector<Timer>& timers, int rounds,
                                     double max_seconds);

}  // namespace cli::bench
