// A comparison of two runs, for a terminal.
#pragma once

#include <iosfwd>

#include "bench/results/compare.h"

namespace cli::bench {

struct NamedResults {
  std::string name;
  Results results;
};

/// Prints what makes the runs unlike: hardware, build, peers, and cases that only one has.
void print_differences(std::ostream& out, const NamedResults& before, const NamedResults& after);

/// Without `all`, it leaves out the unchanged rows and the mildest of the unsure ones.
void print_comparison(std::ostream& out, Comparison comparison, double threshold, bool all);

}  // namespace cli::bench
