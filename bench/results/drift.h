// How the machine's own speed changed between two runs.
#pragma once

#include "bench/results/results.h"

namespace cli::bench {

/// Whether the row's code is the same in both runs, so that a change in it is the machine's.
inline bool is_control(const Row& row) { return row.role == Role::Peer || row.role == Role::Limit; }

struct Drift {
  double factor = 1;  ///< The controls' time after, over their time before.
  double noise = 0;   ///< How far unchanged code strays from that factor, as a fraction.
};

class Drifts {
 public:
  Drifts(const Results& before, const Results& after);

  /// From the case's own controls, or if it has none, from those of the whole run.
  Drift of(const Case& work) const;

  /// Empty if the runs share no control.
  std::optional<Drift> typical() const;

 private:
  std::map<std::string, double> factors_;  ///< By case.
  Drift whole_run_;
  double noise_within_cases_ = 0;
};

}  // namespace cli::bench
