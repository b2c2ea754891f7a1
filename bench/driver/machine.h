// The hardware that is measured, and the build that measures it.
#pragma once

#include "bench/results/results.h"
#include "cli/support/text.h"

namespace cli::bench {

struct Device {
  std::string name;  ///< "cpu", or with an index, as in "cuda:0".
  bool simulated = false;
  // In bytes.
  double memory = 0;          ///< On the host, what is free.
  double l2_cache = 0;        ///< On a CPU, one core's.
  double last_cache = 0;      ///< All that can keep operands from memory.
  double peak_bandwidth = 0;  ///< Of a real GPU's memory.

  bool is_cpu() const { return name == "cpu"; }
  bool is_cuda() const { return name.starts_with("cuda"); }
};

/// Throws unless it can be used.
Device open_device(const std::string& name);

/// The CPU, and the first GPU that can be used. If there is none, `no_gpu` is set to the reason.
std::vector<Device> default_devices(std::string& no_gpu);

/// Those that this process may run on.
int core_count();

/// While one lives, the children that this process already has all run on one core.
class OneCore {
 public:
  OneCore();
  OneCore(const OneCore&) = delete;
  ~OneCore();
};

/// Whether the processor has AMX's bfloat16 instructions.
bool has_amx();

/// Differs between processors for which -march=native does.
std::string cpu_signature();

/// Results with no case yet.
Results describe_run(const std::vector<Device>& devices);

}  // namespace cli::bench
