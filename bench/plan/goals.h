// The kinds of target that a case can have.
#pragma once

#include "bench/plan/trial.h"

namespace cli::bench {

/// The row `ours` is at least `factor` times as fast as the row `theirs`.
Goal faster_than(const std::string& theirs, double factor, const std::string& ours = "accrue");
/// accrue is at least `factor` times as fast, or as small, as the best peer.
Goal never_behind_a_peer(double factor = 1);
Goal share_of_limit(double share);
/// accrue's figure is at most `factor` times that of the row `other`. Samples are taken in turns,
/// so they are compared in pairs.
Goal at_most_times(double factor, const std::string& other);
/// accrue's figure is below `factor` times its own in an earlier case.
Goal below_times_case(double factor, const std::string& name);
Goal below(double bound);
Goal is_zero();
Goal more_accurate(const std::string& ours, const std::string& theirs, double factor);
/// No row is faster than the device's memory can be, as it would be if a cache had served it.
Goal under_peak(double bytes_per_second);

}  // namespace cli::bench
