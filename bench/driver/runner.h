// Measures one case.
#pragma once

#include "bench/plan/trial.h"

namespace cli::bench {

/// A row for each entrant. Only those whose output is right are measured. Throws Interrupted.
std::vector<Row> run_trial(const Trial& trial, Workers& workers);

}  // namespace cli::bench
