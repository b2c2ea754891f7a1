#include "bench/driver/sampling.h"

#include <algorithm>
#include <chrono>

namespace cli::bench {
namespace {

/// How many steps make a sample long enough, or 0 if the contestant dropped out.
std::int64_t steps_per_sample(const Timer& timer) {
  // A sample is short, so that the system interrupts few of them.
  constexpr double kSampleSeconds = 0.001, kLongerThanAPause = 0.1;
  constexpr std::int64_t kMostSteps = 1'000'000'000;
  std::int64_t steps = 1;
  // One long timing may have been a pause, so it takes two.
  for (int long_enough = 0; long_enough < 2 && steps < kMostSteps;) {
    const std::optional<double> seconds = timer(steps);
    if (!seconds) return 0;
    if (*seconds >= kLongerThanAPause) break;
    if (*seconds >= kSampleSeconds) {
      ++long_enough;
    } else {
      const double growth = std::min(1.2 * kSampleSeconds / *seconds, 100.0);
      steps = static_cast<std::int64_t>(static_cast<double>(steps) * growth) + 1;
      long_enough = 0;
    }
  }
  return steps;
}

}  // namespace

std::vector<Samples> sample_in_turns(const std::vector<Timer>& timers, int rounds,
                                     double max_seconds) {
  std::vector<std::int64_t> steps(timers.size());
  std::ranges::transform(timers, steps.begin(), steps_per_sample);
  std::vector<Samples> samples(timers.size());

  const auto start = std::chrono::steady_clock::now();
  const auto is_done = [&](int round) {
    if (round < rounds) return false;
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    if (spent.count() >= max_seconds) return true;
    // Looking after every round would more often catch an interval that is narrow by chance.
    if ((round - rounds) % kBatches != 0) return false;
    const bool early = spent.count() < max_seconds / 4;
    for (std::size_t i = 0; i < timers.size(); ++i) {
      if (steps[i] > 0 && !(early ? has_settled(samples[i]) : is_stable(samples[i]))) return false;
    }
    return true;
  };
  for (int round = 0; !is_done(round); ++round) {
    for (std::size_t turn = 0; turn < timers.size(); ++turn) {
      const std::size_t i = round % 2 == 0 ? turn : timers.size() - 1 - turn;
      if (const std::optional<double> seconds = steps[i] > 0 ? timers[i](steps[i]) : std::nullopt) {
        samples[i].push_back(*seconds / static_cast<double>(steps[i]));
      } else {
        steps[i] = 0;
      }
    }
  }
  return samples;
}

}  // namespace cli::bench
