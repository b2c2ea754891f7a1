// Turns the flags into the list of cases to measure.
#pragma once

#include <set>

#include "bench/driver/peers.h"
#include "bench/plan/trial.h"

namespace cli::bench {

Strings suite_names();

/// Throws for a flag that no chosen suite has a use for, and for a case beyond memory. `left_out`
/// gets the reasons why some combinations of the given values are no case.
Plan make_plan(const Options& options, const std::vector<Device>& devices, const Peers& peers,
               Toolchain& toolchain, std::set<std::string>& left_out);

/// The flags of the peers that could take part in `plan`.
Strings peers_for(const Plan& plan);

}  // namespace cli::bench
