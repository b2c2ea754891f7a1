#include "runtime/device/registry.h"

#include "runtime/backends/cuda/loader.h"
#include "runtime/backends/sim/environment.h"

namespace accrue::detail {

void load_backend(DeviceType type) {
  if (type == kCPU || simulated::install_from_environment(type)) return;
  if (type == kCUDA) gpu::load();
}

std::string_view why_no_devices(DeviceType type) {
  if (type == kCUDA) return gpu::load();
  return "Create a sim::Machine first, or run with ACCRUE_SIM=1. A tensor or stream that has "
         "outlived the sim::Machine that made it cannot be used.";
}

}  // namespace accrue::detail
