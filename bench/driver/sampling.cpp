#include "bench/driver/sampling.h"

#include <algorithm>
#include <utility>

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

/// Slowness is judged over this many rounds at once, so that jitter does not look like a spell.
constexpr std::ptrdiff_t kStretch = 9;

/// For each stretch of rounds, whether most rows were slow at once. That is the machine's
/// doing, such as another tenant on the core. What a few rows suffer is their own.
std::vector<bool> slow_stretches(const std::vector<Samples>& samples) {
  constexpr double kFastQuantile = 0.1, kSlow = 1.1;
  std::vector<int> slow_rows;
  int rows = 0;
  for (const Samples& times : samples) {
    if (times.empty()) continue;
    ++rows;
    Samples medians;
    for (auto first = times.begin(); first != times.end();) {
      const auto last = std::ranges::next(first, kStretch, times.end());
      medians.push_back(quantile({std::exchange(first, last), last}, 0.5));
    }
    slow_rows.resize(medians.size());
    const double bar = kSlow * quantile(medians, kFastQuantile);
    for (std::size_t i = 0; i < medians.size(); ++i) slow_rows[i] += medians[i] > bar;
  }
  // Without any one of them, the slow rows must still be a majority, and more than one.
  std::vector<bool> slow(slow_rows.size());
  for (std::size_t i = 0; i < slow.size(); ++i)
    slow[i] = slow_rows[i] - 1 > std::max(1, (rows - 1) / 2);
  return slow;
}

Sampled without_slow_spells(const std::vector<Samples>& samples, int least_rounds) {
  const std::vector<bool> slow = slow_stretches(samples);
  // A machine that does not recover, as when it has become hot, is at its true speed.
  if (std::find(slow.begin() + std::ssize(slow) / 2, slow.end(), false) == slow.end())
    return {samples};

  Sampled quiet;
  for (const Samples& times : samples) {
    Samples& kept = quiet.rows.emplace_back();
    if (times.empty()) continue;
    for (std::size_t round = 0; round < times.size(); ++round) {
      if (!slow[round / kStretch]) kept.push_back(times[round]);
    }
    if (std::ssize(kept) < least_rounds) return {samples};
    quiet.left_out = 1 - static_cast<double>(kept.size()) / static_cast<double>(times.size());
  }
  return quiet;
}

}  // namespace

Sampled sample_in_turns(const std::vector<Timer>& timers, int rounds, double max_seconds,
                        const Clock& now) {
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
    if (spent < max_seconds / 4 || round % kStretch != 0) return false;
    return std::ranges::all_of(without_slow_spells(samples, rounds).rows, [](const Samples& times) {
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
  return without_slow_spells(samples, rounds);
}

}  // namespace cli::bench
