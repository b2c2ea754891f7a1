// The public functions about whole devices.
#include <accrue/device.h>

#include "runtime/core/check.h"
#include "runtime/device/caching_allocator.h"
#include "runtime/device/capture.h"
#include "runtime/device/host_memory.h"
#include "runtime/device/platform.h"

namespace accrue {

using detail::Platform;

namespace {

detail::CachingAllocator& allocator(const char* op, Device device) {
  Platform& platform = Platform::of(op, device);
  return platform.allocator(device.index());
}

}  // namespace

int device_count(DeviceType type) {
  if (type == kCPU) return 1;
  const Platform* platform = Platform::find(type);
  return platform ? platform->device_count() : 0;
}

bool can_device_access_peer(DeviceType type, int device, int peer) {
  for (int* index : {&device, &peer}) {
    if (*index == -1) *index = current_device(type);
    detail::check_device_index("can_device_access_peer", type, *index, device_count(type));
  }
  return device != peer && Platform::find(type)->backend().can_access_peer(device, peer);
}

DeviceProperties device_properties(Device device) {
  constexpr const char* kOp = "device_properties";
  ACCRUE_CHECK(!device.is_cpu(), kOp, ": the CPU has none.");
  const int index = device.has_index() ? device.index() : current_device(device.type());
  detail::check_device_index(kOp, device.type(), index, device_count(device.type()));
  return Platform::find(device.type())->properties(index);
}

void synchronize(Device device) {
  if (device.is_cpu()) return;
  detail::check_host_may_wait("synchronize");
  Platform& platform = Platform::of("synchronize", device);
  platform.backend().synchronize(device.index());
}

MemoryStats memory_stats(Device device) {
  return device.is_cpu() ? detail::host_memory::stats() : allocator("memory_stats", device).stats();
}

void reset_peak_memory(Device device) {
  if (device.is_cpu()) return detail::host_memory::reset_peak();
  allocator("reset_peak_memory", device).reset_peak();
}

std::int64_t set_memory_limit(Device device, std::int64_t bytes) {
  constexpr const char* kOp = "set_memory_limit";
  ACCRUE_CHECK(bytes >= 0, kOp, ": the limit is ", bytes, " bytes. Pass 0 for no limit.");
  return device.is_cpu() ? detail::host_memory::set_limit(bytes)
                         : allocator(kOp, device).set_limit(bytes);
}

void empty_cache(Device device) {
  if (device.is_cpu()) return detail::host_memory::empty_cache();
  allocator("empty_cache", device).empty_cache();
}

}  // namespace accrue
