// Results as JSON text.
#pragma once

#include "bench/results/results.h"

namespace cli::bench {

/// What `write_json` writes.
std::string json_text(const Results& results);

}  // namespace cli::bench
