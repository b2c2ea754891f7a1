// Measures one case.
#pragma once

#include <iosfwd>

#include "bench/driver/sampling.h"
#include "bench/plan/trial.h"

namespace cli::bench {

/// A row for each entrant. Only those whose output is right are measured. Throws Interrupted.
std::vector<Row> run_trial(const Trial& trial, Workers& workers, const Sampler& sampler);

/// After its check and a warm-up, each row takes one step for a profiler to record. On CUDA the
/// profiler is started for that step alone, in an NVTX range called "<case>: <row>". Prints a line
/// for each row. Throws ChecksFailed if one is wrong, and Interrupted.
void profile_trial(const Trial& trial, Workers& workers, std::ostream& out);

}  // namespace cli::bench
