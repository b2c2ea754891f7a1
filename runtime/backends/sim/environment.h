// ACCRUE_SIM, which runs an unchanged program under the race checker. Where it is not set, these
// functions do nothing.
#pragma once

#include <accrue/device.h>

namespace accrue::detail {
class Simulator;
}

namespace accrue::detail::simulated {

/// Installs simulated devices of this type, unless it has devices already. Returns whether the
/// variable is set. It is an error if its value is malformed.
bool install_from_environment(DeviceType type);

/// Removes the "sim" devices that the variable made, so that the program can make its own.
void make_way_for_machine();

/// Between these calls, a simulator's races count against the program's exit status.
void watch(Simulator& simulator);
void stop_watching(Simulator& simulator) noexcept;

}  // namespace accrue::detail::simulated
