// NVIDIA GPUs. Streams, events and guards are those of stream.h, and no CUDA header is needed.
#pragma once

#include <accrue/device.h>

namespace accrue::cuda {

/// 0 where there is no driver, no card, or no CUDA back end.
inline int device_count() { return accrue::device_count(kCUDA); }
inline bool is_available() { return device_count() > 0; }

/// accrue does not use cuDNN.
inline bool cudnn_is_available() { return false; }

/// The same as accrue::manual_seed, since one generator serves every device.
void manual_seed(std::uint64_t seed);
inline void manual_seed_all(std::uint64_t seed) { manual_seed(seed); }

/// A sentence that says why there are no devices. Empty if there are some.
std::string_view why_unavailable();

// In these, -1 is the current device.

inline Capability get_device_capability(int device = -1) {
  return device_properties(Device(kCUDA, device)).capability;
}

inline bool can_device_access_peer(int device, int peer) {
  return accrue::can_device_access_peer(kCUDA, device, peer);
}

inline void synchronize(int device = -1) { accrue::synchronize(Device(kCUDA, device)); }

/// Whether float32 matrix products may round their operands to 10 fraction bits, which is faster
/// from compute capability 8.0 on. Off by default. It holds for all threads.
void set_allow_tf32(bool on);
bool allow_tf32();

}  // namespace accrue::cuda
