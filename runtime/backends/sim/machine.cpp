// The public sim::Machine.
#include "runtime/backends/sim/environment.h"
#include "runtime/backends/sim/simulator.h"
#include "runtime/core/check.h"
#include "runtime/device/platform.h"

namespace accrue::sim {

using detail::Platform;

Machine::Machine(const Options& options) {
  auto simulator = std::make_unique<detail::Simulator>(options);
  simulator_ = simulator.get();
  detail::simulated::make_way_for_machine();
  platform_ = Platform::install("sim::Machine", kSim, std::move(simulator)).release();
  detail::simulated::watch(*simulator_);
}

Machine::~Machine() {
  const auto platform = detail::Ref<Platform>::adopt(platform_);
  detail::simulated::stop_watching(*simulator_);
  platform->retire();
  simulator_->shut_down();
}

std::vector<Race> Machine::races() const { return simulator_->races(); }

Counts Machine::counts(int device) const {
  detail::check_device_index("sim::Machine::counts", kSim, device, simulator_->device_count());
  return simulator_->counts(device);
}

Counts Machine::counts() const {
  Counts total;
  for (int device = 0; device < simulator_->device_count(); ++device) {
    const Counts each = simulator_->counts(device);
    for (const auto field :
         {&Counts::allocations, &Counts::launches, &Counts::staged_copies, &Counts::events,
          &Counts::waits, &Counts::keeps, &Counts::host_waits}) {
      total.*field += each.*field;
    }
  }
  return total;
}

void Machine::inject(Faults faults) { simulator_->inject(faults); }

}  // namespace accrue::sim
