// Decides what changed between two runs. docs/benchmark-results.md gives the rule.
#pragma once

#include "bench/results/figures.h"
#include "cli/support/text.h"

namespace cli::bench {

/// From the least pressing to the most.
enum class Verdict { NotCompared, Unchanged, NoSlower, Improvement, Inconclusive, Regression };

/// What became of one row by accrue or a user.
struct Finding {
  std::string work;  ///< The case's name.
  std::string by;
  Role role = Role::Accrue;
  Verdict verdict = Verdict::NotCompared;
  std::string text;
  /// The median after, over the one before, with the machine's drift taken out of a stable row.
  std::optional<Estimate> change;
};

struct NamedResults {
  std::string name;
  Results results;
};

struct Comparison {
  std::vector<Finding> findings;  ///< The worst change comes first.
  double threshold = 0;
  /// How far the controls moved, as a fraction. Empty if the runs share none.
  std::optional<double> noise;
  /// Why the runs as a whole cannot pass, whatever their rows say.
  Strings doubts;

  std::size_t count(Verdict verdict) const {
    return std::ranges::count(findings, verdict, &Finding::verdict);
  }
  /// Regression, Inconclusive or Unchanged.
  Verdict verdict() const;
};

/// `threshold` is the least change that counts, as a fraction. Throws if no row is in both runs.
Comparison compare(const NamedResults& before, const NamedResults& after, double threshold);

}  // namespace cli::bench
