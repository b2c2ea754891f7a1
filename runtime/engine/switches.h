// Process-wide settings of the engine.
#pragma once

#include <atomic>

#include "kernels/shared.h"

namespace accrue::detail {

struct EngineSwitches {
  std::atomic<bool> accumulate_at_source = true;
  std::atomic<bool> warn_on_stream_mismatch = true;
  std::atomic<bool> old_stream_design = false;
  std::atomic<int> anomaly_guards = 0;
  std::atomic<int> nan_checks = 0;
};

ACCRUE_SHARED inline EngineSwitches switches;

}  // namespace accrue::detail
