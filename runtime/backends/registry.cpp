#include "runtime/device/registry.h"

#include "runtime/backends/sim/environment.h"

namespace accrue::detail {

void load_backend(DeviceType type) {
  if (type != kCPU) simulated::install_from_environment(type);
}

std::string why_no_devices(DeviceType type) {
  return type == kSim ? "They exist while a sim::Machine lives." : "This build has no CUDA.";
}

}  // namespace accrue::detail
