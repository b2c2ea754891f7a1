// Takes timed samples with Google Benchmark.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace cli::bench {

/// Returns the seconds that so many steps took, or nothing if the contestant has dropped out. It
/// must not throw.
using Timer = std::function<std::optional<double>(std::int64_t steps)>;

/// Takes at least `rounds` samples with each timer.
using Sampler =
    std::function<std::vector<std::vector<double>>(const std::vector<Timer>& timers, int rounds)>;

/// For each timer, the seconds per step of each round. They take turns, in an order that reverses
/// with each round, so that a drift in the machine's speed favours none.
std::vector<std::vector<double>> sample_in_turns(const std::vector<Timer>& timers, int rounds);

}  // namespace cli::bench
