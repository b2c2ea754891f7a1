// Takes one measurement of one workload and prints it as JSON. run.py decides which to take.
#include <benchmark/benchmark.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>

#include <algorithm>
#include "bench/memory_probe.h"
#include "bench/random.h"
#include "bench/workloads.h"

namespace bench {
namespace {

void repeat(const Job& job, int steps) {
  for (int i = 0; i < steps; ++i) job.step();
}

// Each result is hashed into a few signed sums. The distance between two such sketches estimates
// the distance between the results, and every element counts.
void print_sketches(const Job& job) {
  repeat(job, 2);  // the second step depends on the first having been cleared or applied
  std::printf("{\"sketches\": [");
  const char* separator = "";
  for (const std::span<const float> values : job.results()) {
    std::array<double, 64> sums{};
    for (size_t i = 0; i < values.size(); ++i) {
      const uint64_t hash = scramble(i);
      sums[hash % sums.size()] += (hash >> 63) != 0 ? values[i] : -values[i];
    }
    // As text, since JSON has no NaN.
    std::printf("%s\"", std::exchange(separator, ", "));
    for (const double sum : sums) std::printf("%.17g ", sum);
    std::printf("\"");
  }
  std::printf("]}\n");
}

void print_timings(const Job& job) {
  repeat(job, 2);
  const auto body = [&](benchmark::State& state) {
    while (state.KeepRunning()) job.step();
  };
  benchmark::RegisterBenchmark("step", body)->UseRealTime()->MinTime(0.02)->Repetitions(5);
  benchmark::JSONReporter reporter;
  benchmark::RunSpecifiedBenchmarks(&reporter);
}

// Two jobs take turns of a few milliseconds, and each turn gives a ratio. A change in the machine's
// speed then reaches both alike, which a difference of some percent needs.
void print_paired(const Job& first, const Job& second) {
  using Clock = std::chrono::steady_clock;
  const auto turn = [](const Job& job) {
    job.step();  // brings its data back into the caches
    const Clock::time_point start = Clock::now();
    int steps = 0;
    for (; Clock::now() - start < std::chrono::milliseconds(2); ++steps) job.step();
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count() / steps;
  };
  std::vector<std::array<double, 2>> turns;
  const Clock::time_point end = Clock::now() + std::chrono::milliseconds(600);
  while (turns.size() < 5 || Clock::now() < end) turns.push_back({turn(first), turn(second)});
  std::ranges::sort(turns, {}, [](const auto& each) { return each[0] / each[1]; });
  const auto [first_time, second_time] = turns[turns.size() / 2];
  std::printf("{\"first\": %.1f, \"second\": %.1f}\n", first_time, second_time);
}

void print_allocations(const Job& job) {
  constexpr int kSteps = 10;
  repeat(job, 3);
  const int64_t calls = count_allocations([&] { repeat(job, kSteps); });
  std::printf("{\"allocations\": %g}\n", static_cast<double>(calls) / kSteps);
}

// What the first step costs, page faults included.
void print_first_step(const Job& job) {
  make_job("mul_leaf_chain", {10}).step();  // one-off start-up is no part of it
  const int64_t before = resident_bytes();
  const auto start = std::chrono::steady_clock::now();
  job.step();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  std::printf("{\"ns\": %.0f, \"bytes\": %lld}\n", time.count(),
              static_cast<long long>(peak_resident_bytes() - before));
}

void print_growth(const Job& job) {
  repeat(job, 100);
  resident_bytes();  // the first reading itself pages code in
  const int64_t before = resident_bytes();
  repeat(job, 10'000);
  std::printf("{\"bytes\": %lld}\n", static_cast<long long>(resident_bytes() - before));
}

int64_t parse_count(const std::string& text) {
  const bool digits = !text.empty() && text.find_first_not_of("0123456789") == std::string::npos;
  if (!digits || text.size() > 18 || std::stoll(text) == 0) {
    throw std::invalid_argument("expected a positive whole number, got '" + text + "'");
  }
  return std::stoll(text);
}

void measure(const std::vector<std::string>& words) {
  const std::map<std::string, void (*)(const Job&)> modes = {{"sketch", print_sketches},
                                                             {"time", print_timings},
                                                             {"allocations", print_allocations},
                                                             {"first-step", print_first_step},
                                                             {"growth", print_growth}};
  if (words.size() == 1 && words[0] == "describe") {
    std::printf("{\"description\": \"%s\"}\n", library_description());
    return;
  }
  const bool paired = words.size() > 3 && words[0] == "paired";
  if (!paired && (words.size() < 3 || !modes.contains(words[0]))) {
    throw std::invalid_argument(
        "expected: sketch|time|allocations|first-step|growth THREADS WORKLOAD ARGUMENT..., or "
        "paired THREADS WORKLOAD WORKLOAD ARGUMENT...");
  }
  set_threads(static_cast<int>(parse_count(words[1])));
  std::vector<int64_t> arguments;
  for (size_t i = paired ? 4 : 3; i < words.size(); ++i) arguments.push_back(parse_count(words[i]));
  const Job job = make_job(words[2].c_str(), arguments);
  paired ? print_paired(job, make_job(words[3].c_str(), arguments)) : modes.at(words[0])(job);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  try {
    benchmark::Initialize(&argc, argv);
    bench::measure({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
