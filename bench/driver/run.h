// One run of `accrue bench`, from its flags to its files.
#pragma once

#include "bench/driver/options.h"

namespace cli::bench {

/// Throws ChecksFailed for a wrong row, and Interrupted once the finished rows are saved.
/// Throws Inconclusive if --strict could not judge every target.
void run_bench(const Options& options);

}  // namespace cli::bench
