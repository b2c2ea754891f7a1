// A run, as a web page that needs no other file.
#pragma once

#include "bench/results/compare.h"

namespace cli::bench {

/// With `before`, it opens with what changed. Throws if the program was built without Chart.js.
std::string report_html(const NamedResults& run, const std::optional<NamedResults>& before,
                        double threshold);

}  // namespace cli::bench
