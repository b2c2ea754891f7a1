// Measures one case.
#pragma once

#include "bench/driver/sampling.h"
#include "bench/plan/trial.h"

namespace cli::bench {

/// A row for each entrant. Only those whose output is right are measured. Throws Interrupted.
std::vector<Row> run_trial(const Trial& trial, Workers& workers, const Sampler& sampler);

}  // namespace cli::bench
