// NVIDIA GPUs. Use the streams, events and guards of stream.h with them; no CUDA header is needed.
#pragma once

#include <accrue/device.h>

namespace accrue::cuda {

/// The number of GPUs. It is 0 if there is no driver, or accrue's CUDA back end is missing.
inline int device_count() { return accrue::device_count(kCUDA); }
inline bool is_available() { return device_count() > 0; }

/// Always false: accrue does not use cuDNN.
inline bool cudnn_is_available() { return false; }

/// The same as accrue::manual_seed, since one generator serves every device.
void manual_seed(std::uint64_t seed);
inline void manual_seed_all(std::uint64_t seed) { manual_seed(seed); }

/// A sentence that says why `is_available()` is false. Empty if it is true.
std::string_view why_unavailable();

// In the next three functions, a device index of -1 means the current device.

inline Capability get_device_capability(int device = -1) {
  return device_properties(Device(kCUDA, device)).capability;
}

inline bool can_device_access_peer(int device, int peer) {
  return accrue::can_device_access_peer(kCUDA, device, peer);
}

inline void synchronize(int device = -1) { accrue::synchronize(Device(kCUDA, device)); }

/// Lets float32 matrix products use TF32, which rounds their operands to 10 fraction bits and is
/// faster from compute capability 8.0 on. It is off by default, and applies to all threads.
void set_allow_tf32(bool on);
bool allow_tf32();

}  // namespace accrue::cuda
