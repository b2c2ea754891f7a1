// A run, for a terminal.
#pragma once

#include <iosfwd>

#include "bench/results/results.h"

namespace cli::bench {

/// The machine, the peers and the names of the columns.
void print_heading(std::ostream& out, const Results& results);
void print_last_case(std::ostream& out, const Results& results);

struct Tally {
  int wrong = 0;
  int missed = 0;
  int unjudged = 0;
};

/// Counts the rows and targets, lists again those that failed, and says how each kernel did.
Tally print_summary(std::ostream& out, const Results& results);

}  // namespace cli::bench
