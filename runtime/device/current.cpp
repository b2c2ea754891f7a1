#include "runtime/device/current.h"

#include <array>

#include "runtime/core/check.h"
#include "runtime/device/platform.h"

namespace accrue {

using detail::Platform;

namespace {

ACCRUE_THREAD_LOCAL std::array<int, 3> current_devices{};

/// The innermost of this thread's guards. Each links to the one around it.
ACCRUE_THREAD_LOCAL const StreamGuard* innermost_guard = nullptr;

int& current_index(DeviceType type) { return current_devices[static_cast<int>(type)]; }

Device live_device(Stream stream) {
  if (!stream.device().is_cpu()) Platform::of("StreamGuard", stream);
  return stream.device();
}

}  // namespace

Device detail::resolve_accelerator(const char* op, Device device) {
  Platform::of(op, device);
  return device;
}

int current_device(DeviceType type) { return current_index(type); }

Stream default_stream(Device device) {
  if (device.is_cpu()) return {};
  const Platform& platform = Platform::of("default_stream", device);
  return platform.default_stream(device.index());
}

Stream current_stream(Device device) {
  if (device.is_cpu()) return {};
  const Platform& platform = Platform::of("current_stream", device);
  for (const StreamGuard* guard = innermost_guard; guard; guard = guard->outer_) {
    if (guard->stream_.device() == device && platform.owns(guard->stream_)) return guard->stream_;
  }
  return platform.default_stream(device.index());
}

DeviceGuard::DeviceGuard(Device device) : type_(device.type()), previous_(current_index(type_)) {
  if (!device.is_cpu())
    current_index(type_) = detail::resolve_device("DeviceGuard", device).index();
}

DeviceGuard::~DeviceGuard() { current_index(type_) = previous_; }

StreamGuard::StreamGuard(Stream stream)
    : stream_(stream), device_(live_device(stream)), outer_(innermost_guard) {
  innermost_guard = this;
}

StreamGuard::~StreamGuard() {
  // Guards held in optionals or on the heap need not die innermost first.
  const StreamGuard** link = &innermost_guard;
  while (*link && *link != this) link = &(*link)->outer_;
  if (*link) *link = outer_;
}

}  // namespace accrue
