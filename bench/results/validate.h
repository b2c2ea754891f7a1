// What results must satisfy, beyond the types of their fields.
#pragma once

#include <stdexcept>

#include "bench/results/results.h"

namespace cli::bench {

/// A fault in results. Whoever catches it adds the operation and the file.
struct InvalidResults : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws unless names are unique, numbers are finite and not negative, and exactly the measured
/// rows have samples.
void validate(const Results& results);

}  // namespace cli::bench
