#include "bench/driver/sampling.h"

#include <algorithm>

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

/// Leaves out each round in which most rows were slow at once. That is the machine's doing, such as
/// another tenant on the core. What a row suffers alone is its own, and stays.
std::vector<Samples> quiet_rounds(const std::vector<Samples>& samples, int least) {
  constexpr double kFastQuantile = 0.1, kSlow = 1.1;
  std::vector<int> slow_rows;  // In each round.
  int rows = 0;
  for (const Samples& times : samples) {
    if (times.empty()) continue;
    ++rows;
    slow_rows.resize(times.size());
    const double bar = kSlow * quantile(times, kFastQuantile);
    for (std::size_t round = 0; round < times.size(); ++round)
      slow_rows[round] += times[round] > bar;
  }
  const auto is_quiet = [&](int slow) { return slow <= std::max(1, rows / 2); };
  if (std::ranges::count_if(slow_rows, is_quiet) < least) return samples;

  std::vector<Samples> kept(samples.size());
  for (std::size_t i = 0; i < samples.size(); ++i) {
    for (std::size_t round = 0; round < samples[i].size(); ++round) {
      if (is_quiet(slow_rows[round])) kept[i].push_back(samples[i][round]);
    }
  }
  return kept;
}

}  // namespace

std::vector<Samples> sample_in_turns(const std::vector<Timer>& timers, int rounds,
                                     double max_seconds, const Clock& now) {
  std::vector<std::int64_t> steps(timers.size());
  std::ranges::transform(timers, steps.begin(), steps_per_sample);
  std::vector<Samples> samples(timers.size());

  const auto start = now();
  const auto is_done = [&](int round) {
    if (std::ranges::count(steps, 0) == std::ssize(steps)) return true;
    if (round < rounds) return false;
    const double spent = std::chrono::duration<double>(now() - start).count();
    if (spent >= max_seconds) return true;
    // A short run could lie wholly inside one slow spell. Looking after every round would more
    // often catch an interval that is narrow by chance.
    if (spent < max_seconds / 4 || (round - rounds) % kBatches != 0) return false;
    return std::ranges::all_of(quiet_rounds(samples, rounds), [](const Samples& times) {
      return times.empty() || is_stable(times);
    });
  };
  for (int round = 0; !is_done(round); ++round) {
    for (std::size_t turn = 0; turn < timers.size(); ++turn) {
      const std::size_t i = round % 2 == 0 ? turn : timers.size() - 1 - turn;
      if (const std::optional<double> seconds = steps[i] > 0 ? timers[i](steps[i]) : std::nullopt) {
        samples[i].push_back(*seconds / static_cast<double>(steps[i]));
      } else {
        steps[i] = 0;
        samples[i].clear();
      }
    }
  }
  return quiet_rounds(samples, rounds);
}

}  // namespace cli::bench
