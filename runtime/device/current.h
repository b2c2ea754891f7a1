// The calling thread's current devices and streams.
#pragma once

#include <accrue/stream.h>

namespace accrue::detail {

Device resolve_accelerator(const char* op, Device device);

/// The device as tensors name it: plain kCPU, or with the index filled in. It must exist.
inline Device resolve_device(const char* op, Device device) {
  return device.is_cpu() ? Device(kCPU) : resolve_accelerator(op, device);
}

}  // namespace accrue::detail
