// Results as a web page.
#pragma once

#include "bench/results/results.h"

namespace cli::bench {

/// The page needs no other file. Throws if the program was built without Chart.js.
std::string report_html(const Results& results);

}  // namespace cli::bench
