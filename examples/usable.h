// Whether an example can run on a device.
#pragma once

#include <accrue/accrue.h>

#include <cstdio>

/// The exit status that build tools take for a skip.
inline constexpr int kSkipped = 77;

/// Says why, if the card is too old or the build has no code for it.
inline bool is_refused(accrue::Device device) {
  if (device.is_cpu() || accrue::device_properties(device).refusal.empty()) return false;
  try {
    accrue::synchronize(device);
  } catch (const accrue::Error& error) {
    std::printf("Skipped. %s\n", error.what());
  }
  return true;
}
