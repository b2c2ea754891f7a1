// Sampling, intervals and verdicts, on made-up machines whose true speeds are known.
#include "bench/results/statistics.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "bench/driver/sampling.h"
#include "bench/results/compare.h"
#include "bench/results/format.h"

namespace cli::bench {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::IsEmpty;
using testing::SizeIs;

/// Times with a median of 1, whose logarithms have that deviation and lag-one correlation.
Samples noisy(std::mt19937& random, int count, double deviation, double correlation = 0) {
  std::normal_distribution<double> normal(0, deviation);
  Samples times;
  for (double level = normal(random); std::ssize(times) < count;) {
    times.push_back(std::exp(level));
    level = correlation * level + std::sqrt(1 - correlation * correlation) * normal(random);
  }
  return times;
}

TEST(ResultStatistics, IntervalsCoverTheTrueMedian) {
  // The sign test misses 20 times in 512 with nine batches, and 2 times in 32 with five.
  for (const auto& [count, correlation, coverage] :
       {std::tuple{5, 0.0, 30 / 32.0}, {9, 0.0, 492 / 512.0}, {180, 0.6, 492 / 512.0}}) {
    std::mt19937 random(1);
    int covered = 0;
    for (int trial = 0; trial < 1000; ++trial) {
      const Estimate median = median_of(noisy(random, count, 0.1, correlation));
      covered += median.low <= 1 && 1 <= median.high;
    }
    EXPECT_NEAR(covered / 1000.0, coverage, 0.025) << count << " samples";
  }
}

TEST(ResultStatistics, NoiseThatRowsShareLeavesTheirRatioExact) {
  std::mt19937 random(2);
  const Samples machine = noisy(random, 45, 0.5, 0.9);
  Samples slower = machine;
  for (double& time : slower) time *= 1.1;
  EXPECT_FALSE(is_stable(machine));
  EXPECT_NEAR(ratio_of(slower, machine).low, 1.1, 1e-12);
  EXPECT_NEAR(ratio_of(slower, machine).high, 1.1, 1e-12);
}

TEST(ResultStatistics, IndependentErrorsAddInQuadrature) {
  const Estimate ratio = Estimate{6, 6 * std::exp(-0.3), 6} / Estimate{2, 2, 2 * std::exp(0.4)};
  EXPECT_NEAR(ratio.low, 3 * std::exp(-0.5), 1e-12);
  EXPECT_EQ(ratio.high, 3);
}

TEST(ResultStatistics, StabilitySurvivesPausesButNotAChangeOfSpeed) {
  EXPECT_FALSE(is_stable({1, 1, 1, 1}));
  EXPECT_TRUE(is_stable({1, 1, 1, 1, 1}));
  Samples paused(27, 1), changed(27, 1);
  for (int i = 0; i < 27; i += 4) paused[i] = 5;
  EXPECT_TRUE(is_stable(paused));
  std::fill_n(changed.begin(), 7, 1.04);
  EXPECT_TRUE(is_stable(changed));
  std::fill_n(changed.begin(), 7, 1.06);
  EXPECT_FALSE(is_stable(changed));
}

/// Samples `rows` rows on a made-up clock, on which a step takes `milliseconds(row, seconds so
/// far)`. A row drops out by taking no time.
Sampled sampled(int rows, const std::function<double(int, double)>& milliseconds,
                double max_seconds = 12) {
  using Time = std::chrono::steady_clock;
  std::chrono::duration<double> elapsed{};
  std::vector<Timer> timers(rows);
  for (int row = 0; row < rows; ++row) {
    timers[row] = [&, row](std::int64_t steps) -> std::optional<double> {
      const double seconds = static_cast<double>(steps) * milliseconds(row, elapsed.count()) / 1000;
      if (seconds == 0) return std::nullopt;
      elapsed += std::chrono::duration<double>(seconds);
      return seconds;
    };
  }
  return sample_in_turns(timers, 9, max_seconds, [&] {
    return Time::time_point(std::chrono::duration_cast<Time::duration>(elapsed));
  });
}

/// Slow for the first 60% of every two seconds.
double in_spells(double now) { return std::fmod(now, 2) < 1.2 ? 6 : 4; }

TEST(Sampling, ASteadyCaseTakesAQuarterOfItsTime) {
  // After 9 more rounds each time, 378 are the first to last 3 s.
  const auto [rows, left_out] = sampled(2, [](int, double) { return 4; });
  EXPECT_THAT(rows, Each(SizeIs(378)));
  EXPECT_EQ(left_out, 0);
}

TEST(Sampling, LeavesOutSpellsInWhichMostRowsWereSlow) {
  for (const int count : {3, 4, 6}) {
    const auto [rows, left_out] =
        sampled(count, [](int row, double now) { return row == 3 ? 4 : in_spells(now); });
    // The run ends after 3 s, of which 0.8 were quiet, at a pace of 4 ms in place of 6.
    EXPECT_NEAR(left_out, (2.2 / 6) / (2.2 / 6 + 0.8 / 4), 0.1) << count << " rows";
    for (const Samples& times : rows) {
      EXPECT_EQ(times.size(), rows[0].size());
      EXPECT_DOUBLE_EQ(quantile(times, 0.5), 0.004) << count << " rows";
      EXPECT_TRUE(is_stable(times));
    }
  }
}

TEST(Sampling, KeepsWhatOneRowsVoteCouldDecide) {
  for (const auto& [rows, slow] : {std::pair{1, 1}, {2, 2}, {3, 2}, {4, 2}, {5, 3}, {6, 3}}) {
    const auto time = [&, slow = slow](int row, double now) {
      return row < slow ? in_spells(now) : 4;
    };
    EXPECT_EQ(sampled(rows, time).left_out, 0) << slow << " of " << rows;
  }
}

TEST(Sampling, JitterInTheOtherRowsHidesNoSlowSamples) {
  std::mt19937 random(4);
  for (int trial = 0; trial < 20; ++trial) {
    const auto time = [&](int row, double) {
      if (row > 0) return 4 * noisy(random, 1, 0.1)[0];
      return std::bernoulli_distribution(0.65)(random) ? 4.8 : 4;
    };
    EXPECT_NEAR(quantile(sampled(3, time).rows[0], 0.5), 0.0048, 1e-9);
  }
}

TEST(Sampling, OutlastsASlowSpellAtItsStart) {
  const Sampled result = sampled(3, [](int, double now) { return now < 2.4 ? 6 : 4; });
  EXPECT_DOUBLE_EQ(quantile(result.rows[0], 0.5), 0.004);
}

TEST(Sampling, AMachineThatNeverRecoversIsAtItsTrueSpeed) {
  const Sampled result = sampled(3, [](int, double now) { return now < 0.6 ? 4 : 6; });
  EXPECT_EQ(result.left_out, 0);
  EXPECT_DOUBLE_EQ(quantile(result.rows[0], 0.5), 0.006);
}

TEST(Sampling, KeepsSlowRoundsIfTooFewOthersRemain) {
  // Each row's first step sizes its samples. Nine ever slower rounds take 20.8 s, and three fast
  // ones use up the time.
  const auto time = [steps = 0](int, double) mutable {
    return ++steps <= 30 ? 600 + 10 * steps : 400;
  };
  EXPECT_THAT(sampled(3, time, 24).rows, Each(AllOf(SizeIs(12), Contains(0.4))));
}

TEST(Sampling, GoesOnWithoutRowsThatDropOut) {
  const auto time = [](int row, double now) {
    return row < 3 ? in_spells(now) : now < 0.3 ? 4 : 0;
  };
  const std::vector<Samples> rows = sampled(6, time).rows;
  EXPECT_DOUBLE_EQ(quantile(rows[0], 0.5), 0.004);
  EXPECT_THAT(rows[3], IsEmpty());
  EXPECT_THAT(sampled(2, [](int, double now) { return now < 0.1 ? 4 : 0; }).rows, Each(IsEmpty()));
}

/// A kernel and two controls. Each run has a speed of its own, so has each of its rows, and
/// neighbouring samples are alike. `busy` is the chance of each third of a second being 50% slower.
NamedResults synthetic_run(std::mt19937& random, double slowdown, double noise, double busy) {
  Case work{.name = "work"};
  const double machine = 4 * noisy(random, 1, noise)[0];
  std::vector<Samples> times;
  for (const Role role : {Role::User, Role::Peer, Role::Limit}) {
    work.rows.push_back({name_of(role), role});
    const double level = machine * noisy(random, 1, noise / 2)[0];
    for (double& time : times.emplace_back(noisy(random, 400, 2 * noise, 0.5)))
      time *= level * (role == Role::User ? slowdown : 1);
  }
  Samples spells(14);
  for (double& spell : spells) spell = std::bernoulli_distribution(busy)(random) ? 1.5 : 1;
  const Sampled result = sampled(
      3,
      [&](int row, double now) {
        return times[row].at(static_cast<std::size_t>(now / 0.012)) *
               spells.at(static_cast<std::size_t>(now * 3));
      },
      4);
  for (std::size_t i = 0; i < work.rows.size(); ++i) work.rows[i].samples = result.rows[i];
  return {"run", {.complete = true, .cases = {work}}};
}

std::map<Verdict, int> verdicts_of_200(double slowdown, double noise, double busy = 0) {
  std::mt19937 random(3);
  std::map<Verdict, int> counts;
  for (int trial = 0; trial < 200; ++trial) {
    const NamedResults before = synthetic_run(random, 1, noise, busy);
    ++counts[compare(before, synthetic_run(random, slowdown, noise, busy), 0.05).verdict()];
  }
  return counts;
}

TEST(ResultComparison, TheSameCodePassesOnAQuietMachine) {
  EXPECT_GE(verdicts_of_200(1, 0.01)[Verdict::Unchanged], 190);
}

TEST(ResultComparison, AClearSlowdownIsFoundOnAQuietMachine) {
  EXPECT_GE(verdicts_of_200(1.15, 0.01)[Verdict::Regression], 190);
}

TEST(ResultComparison, NoiseGivesNeitherAFalsePassNorAFalseRegression) {
  for (const double noise : {0.01, 0.02, 0.04, 0.2}) {
    EXPECT_LE(verdicts_of_200(1.1, noise)[Verdict::Unchanged], 10) << noise;
    EXPECT_LE(verdicts_of_200(1, noise)[Verdict::Regression], 2) << noise;
  }
}

TEST(ResultComparison, SlowSpellsNeitherFailTheSameCodeNorPassASlowdown) {
  EXPECT_GE(verdicts_of_200(1, 0.01, 0.3)[Verdict::Unchanged], 190);
  EXPECT_LE(verdicts_of_200(1.1, 0.01, 0.3)[Verdict::Unchanged], 10);
}

}  // namespace
}  // namespace cli::bench
