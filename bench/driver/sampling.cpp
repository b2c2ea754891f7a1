#include "bench/driver/sampling.h"

#include <benchmark/benchmark.h>

namespace cli::bench {
namespace {

constexpr double kSampleSeconds = 0.002;

class Silence : public benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

struct Sample {
  std::int64_t steps = 0;
  double seconds = 0;
};

/// With 0 steps, Google Benchmark finds how many make a sample long enough.
std::optional<Sample> take(const Timer& timer, std::int64_t steps) {
  std::optional<Sample> last;
  auto* entry = benchmark::RegisterBenchmark("sample", [&](benchmark::State& state) {
    while (state.KeepRunningBatch(state.max_iterations)) {
      last.reset();
      const std::optional<double> seconds = timer(state.max_iterations);
      if (!seconds) return state.SkipWithError("it dropped out");
      state.SetIterationTime(*seconds);
      last = {static_cast<std::int64_t>(state.max_iterations), *seconds};
    }
  });
  entry->UseManualTime()->Repetitions(1);
  if (steps == 0) {
    entry->MinTime(kSampleSeconds);
  } else {
    entry->Iterations(steps);
  }
  Silence silence;
  benchmark::RunSpecifiedBenchmarks(&silence, "sample");
  benchmark::ClearRegisteredBenchmarks();
  return last;
}

}  // namespace

std::vector<std::vector<double>> sample_in_turns(const std::vector<Timer>& timers, int rounds) {
  std::vector<std::int64_t> steps(timers.size());
  for (std::size_t i = 0; i < timers.size(); ++i)
    steps[i] = take(timers[i], 0).value_or(Sample()).steps;

  std::vector<std::vector<double>> samples(timers.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t turn = 0; turn < timers.size(); ++turn) {
      const std::size_t i = round % 2 == 0 ? turn : timers.size() - 1 - turn;
      if (const std::optional<Sample> sample =
              steps[i] > 0 ? take(timers[i], steps[i]) : std::nullopt) {
        samples[i].push_back(sample->seconds / static_cast<double>(sample->steps));
      }
    }
  }
  return samples;
}

}  // namespace cli::bench
