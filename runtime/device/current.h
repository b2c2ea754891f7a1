// The calling thread's current devices and streams.
#pragma once

#include <accrue/stream.h>
#include <vector>
#include "runtime/core/function_ref.h"

namespace accrue::detail {

Device resolve_accelerator(const char* op, Device device);

/// The device as tensors name it: plain kCPU, or with the index filled in. It must exist.
inline Device resolve_device(const char* op, Device device) {
  return device.is_cpu() ? Device(kCPU) : resolve_accelerator(op, device);
}

/// The thread's current devices and streams, as they were when this was made.
class CurrentStreams {
 public:
  CurrentStreams();

  /// Those of a new thread.
  static CurrentStreams defaults() { return CurrentStreams(nullptr); }

  /// Runs `work` with those current, and no others.
  void apply(FunctionRef<void()> work) const;

 private:
  explicit CurrentStreams(std::nullptr_t) {}

  // Innermost first.
  std::vector<Stream> streams_;
  std::vector<Device> devices_;
};

}  // namespace accrue::detail
