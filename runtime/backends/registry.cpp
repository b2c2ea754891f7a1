#include "runtime/device/registry.h"

#include "runtime/backends/cuda/loader.h"
#include "runtime/backends/sim/environment.h"

namespace accrue::detail {

void load_backend(DeviceType type) {
  if (type == kCPU || simulated::install_from_environment(type)) return;
  if (type == kCUDA) gpu::load();
}

std::string why_no_devices(DeviceType type) {
  return type == kSim ? "They exist while a sim::Machine lives." : gpu::load();
}

}  // namespace accrue::detail
