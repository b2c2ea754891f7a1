// A comparison of two runs, in words.
#pragma once

#include <iosfwd>

#include "bench/results/compare.h"
#include "bench/results/format.h"

namespace cli::bench {

std::string name_of(Verdict verdict);

/// What makes the runs unlike: hardware, build, peers, and cases that only one has.
std::vector<List> differences(const NamedResults& before, const NamedResults& after);

/// The verdict on the whole, and what led to it.
List conclusion(const Comparison& comparison);

/// Without `all`, it leaves out the rows that are no slower and the mildest inconclusive ones.
void print_comparison(std::ostream& out, const NamedResults& before, const NamedResults& after,
                      const Comparison& comparison, bool all);

}  // namespace cli::bench
