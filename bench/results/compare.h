// Decides what changed between two runs. docs/benchmark-results.md gives the rule.
#pragma once

#include "bench/results/drift.h"

namespace cli::bench {

enum class Verdict {
  Regression,
  Unsure,  ///< Worse by more than the threshold, but noise could explain it.
  Improvement,
  Unchanged,
  NotCompared,
};

/// What became of one row by accrue or a user.
struct Finding {
  std::string work;  ///< The case's name.
  std::string by;
  Verdict verdict = Verdict::Unchanged;
  std::string text;
  /// The median after, over the one before, with the drift taken out. Infinite for a fault.
  double change = 1;
};

struct Comparison {
  std::vector<Finding> findings;
  std::optional<Drift> drift;
};

/// `threshold` is the least change that counts, as a fraction.
Comparison compare(const Results& before, const Results& after, double threshold);

}  // namespace cli::bench
