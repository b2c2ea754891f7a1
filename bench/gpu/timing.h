// Timing GPU work with events, and printing one line for each contestant.
#pragma once

#include <accrue/accrue.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <string>
#include <vector>

namespace bench {

inline void require(cudaError_t status) {
  if (status != cudaSuccess) throw accrue::Error(cudaGetErrorString(status));
}

struct Contestant {
  std::string name;
  double bytes;  ///< Read and written by one run.
  std::function<void()> run;
  /// Runs once from a known state, and says whether the result is right.
  std::function<bool()> is_right;
};

class Table {
 public:
  /// If `simulated`, results are checked and nothing is timed.
  Table(cudaStream_t stream, bool simulated) : stream_(stream), simulated_(simulated) {
    require(cudaEventCreate(&start_));
    require(cudaEventCreate(&stop_));
    std::puts(
        "| work | by | median | spread | GB/s | speed beside the first "
        "|\n|---|---|---|---|---|---|");
  }

  /// They take turns, so that a drift in the clocks favours nobody. `repeats` runs are timed
  /// together, so a time includes the host's cost where that is the limit.
  void compare(const std::string& work, const std::vector<Contestant>& contestants, int repeats) {
    for (const Contestant& each : contestants) {
      if (!each.is_right())
        throw accrue::Error(work + ": the result of " + each.name + " is wrong");
      if (simulated_) std::printf("| %s | %s checked | | | | |\n", work.c_str(), each.name.c_str());
    }
    if (simulated_) return;

    std::vector<std::vector<double>> samples(contestants.size());
    for (int round = 0; round < kRounds; ++round) {
      for (std::size_t i = 0; i < contestants.size(); ++i) {
        samples[i].push_back(seconds(contestants[i].run, repeats));
      }
    }
    double first_rate = 0;
    for (std::size_t i = 0; i < contestants.size(); ++i) {
      std::sort(samples[i].begin(), samples[i].end());
      const double median = samples[i][kRounds / 2];
      const double spread = samples[i][3 * kRounds / 4] - samples[i][kRounds / 4];
      const double rate = contestants[i].bytes / median;
      if (i == 0) first_rate = rate;
      std::printf("| %s | %s | %.1f us | %.1f%% | %.0f | %.3fx |\n", work.c_str(),
                  contestants[i].name.c_str(), median * 1e6, 100 * spread / median, rate / 1e9,
                  rate / first_rate);
    }
  }

 private:
  static constexpr int kRounds = 21;

  double seconds(const std::function<void()>& run, int repeats) {
    run();
    require(cudaEventRecord(start_, stream_));
    for (int i = 0; i < repeats; ++i) run();
    require(cudaEventRecord(stop_, stream_));
    require(cudaEventSynchronize(stop_));
    float milliseconds = 0;
    require(cudaEventElapsedTime(&milliseconds, start_, stop_));
    return milliseconds / 1e3 / repeats;
  }

  cudaStream_t stream_;
  bool simulated_;
  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
};

}  // namespace bench
