// The device that an example runs on.
#pragma once

#include <accrue/accrue.h>

#include <cstdio>
#include <string>

/// The exit status that build tools take for a skip.
inline constexpr int kSkipped = 77;

/// The card's name, or the CPU's instruction set.
inline std::string hardware_of(accrue::Device device) {
  if (device.is_cpu()) return accrue::cpu_target_name();
  return std::string(accrue::device_properties(device).name);
}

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
