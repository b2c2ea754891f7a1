// Putting a race into words.
#pragma once

#include "runtime/backends/sim/checker.h"

namespace accrue::detail::simulated {

sim::Race report(const Finding& finding, const Places& places);

}  // namespace accrue::detail::simulated
