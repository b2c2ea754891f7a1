// A case before it has been measured.
#pragma once

#include <functional>
#include <memory>

#include "bench/driver/kernel_probe.h"
#include "bench/results/results.h"

namespace cli::bench {

/// What becomes one row.
struct Entrant {
  std::string by;
  Role role;
  /// For its job, on top of the trial's.
  std::map<std::string, std::string> arguments;
  Strings command;      ///< As in Worker.
  std::string pool;     ///< As in Worker.
  double bytes = 0;     ///< Read and written by a step.
  std::string skipped;  ///< Why it cannot take part, if so.
  /// With Measure::Direct, takes one sample.
  std::function<double()> sample;
  /// For a kernel of accrue's or the user's. All of that kernel's cases on a device share it.
  std::shared_ptr<KernelProbe> probe;
};

enum class Measure {
  Time,
  Allocations,
  Growth,
  // Each sample of these two has a new process.
  FirstTime,
  FirstBytes,
  Direct,
};

/// Judges a case, which is the last of the results. Empty if a row that it needs has no figure.
using Goal = std::function<std::optional<Target>(const Case&, const Results&)>;

struct Trial {
  Case work;  ///< Without rows and targets.
  std::string device;
  int threads = 1;
  worker::Arguments arguments;
  std::vector<Entrant> entrants;
  std::vector<Goal> goals;

  Measure measure = Measure::Time;
  int samples = 1;
  double units = 1;  ///< What a step's figure is divided by, such as its nodes.
  bool uses_arena = false;
  /// The peers are settings of one library, and only those that could be the fastest are sampled.
  bool drops_slow_peers = false;
  /// On a simulated device its jobs go through the steps of a measurement, and give no figure.
  bool rehearses = false;
  /// About what it needs, in bytes.
  double host_memory = 0;
  double device_memory = 0;
};

using Plan = std::vector<Trial>;

}  // namespace cli::bench
