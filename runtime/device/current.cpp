#include "runtime/device/current.h"

#include <utility>

#include <list>
#include "runtime/core/check.h"
#include "runtime/core/scoped_value.h"
#include "runtime/device/platform.h"

namespace accrue {

using detail::Platform;

// The innermost of this thread's guards. Each links to the one around it.
ACCRUE_THREAD_LOCAL const DeviceGuard* innermost_device = nullptr;
ACCRUE_THREAD_LOCAL const StreamGuard* innermost_stream = nullptr;

namespace {

/// Guards held in containers or on the heap need not die innermost first.
template <class Guard>
void unlink(const Guard*& innermost, const Guard* guard, const Guard* Guard::*outer) {
  const Guard** link = &innermost;
  while (*link && *link != guard) link = &(const_cast<Guard*>(*link)->*outer);
  if (*link) *link = guard->*outer;
}

Device live_device(Stream stream) {
  if (!stream.device().is_cpu()) Platform::of("StreamGuard", stream);
  return stream.device();
}

}  // namespace

Device detail::resolve_accelerator(const char* op, Device device) {
  Platform::of(op, device);
  return device;
}

int current_device(DeviceType type) {
  for (const DeviceGuard* guard = innermost_device; guard; guard = guard->outer_) {
    if (guard->device_.type() == type && type != kCPU) return guard->device_.index();
  }
  return 0;
}

Stream default_stream(Device device) {
  if (device.is_cpu()) return {};
  const Platform& platform = Platform::of("default_stream", device);
  return platform.default_stream(device.index());
}

Stream current_stream(Device device) {
  if (device.is_cpu()) return {};
  const Platform& platform = Platform::of("current_stream", device);
  for (const StreamGuard* guard = innermost_stream; guard; guard = guard->outer_) {
    if (guard->stream_.device() == device && platform.owns(guard->stream_)) return guard->stream_;
  }
  return platform.default_stream(device.index());
}

detail::CurrentStreams::CurrentStreams() {
  for (const StreamGuard* guard = innermost_stream; guard; guard = guard->outer_) {
    streams_.push_back(guard->stream_);
  }
  for (const DeviceGuard* guard = innermost_device; guard; guard = guard->outer_) {
    devices_.push_back(guard->device_);
  }
}

void detail::CurrentStreams::apply(FunctionRef<void()> work) const {
  const ScopedValue no_streams(innermost_stream, nullptr);
  const ScopedValue no_devices(innermost_device, nullptr);
  const std::list<StreamGuard> streams(streams_.rbegin(), streams_.rend());
  const std::list<DeviceGuard> devices(devices_.rbegin(), devices_.rend());
  work();
}

DeviceGuard::DeviceGuard(Device device)
    : device_(detail::resolve_device("DeviceGuard", device)),
      outer_(std::exchange(innermost_device, this)) {}

DeviceGuard::~DeviceGuard() { unlink(innermost_device, this, &DeviceGuard::outer_); }

StreamGuard::StreamGuard(Stream stream)
    : stream_(stream),
      device_(live_device(stream)),
      outer_(std::exchange(innermost_stream, this)) {}

StreamGuard::~StreamGuard() { unlink(innermost_stream, this, &StreamGuard::outer_); }

}  // namespace accrue
