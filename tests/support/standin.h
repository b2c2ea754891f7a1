// For tests that a real GPU runs in a moment, and the stand-in for CUDA in minutes.
#pragma once

#include <accrue/accrue.h>

namespace accrue::test {

inline bool is_standin(Device device) {
  return device.is_cuda() && device_properties(device).name.starts_with("Stand-in");
}

}  // namespace accrue::test
