// Compares a job's results with the right ones.
#include <cmath>
#include <sstream>

#include "bench/worker/job.h"

namespace worker {

double relative_error(std::span<const float> found, std::span<const double> expected) {
  require(found.size() == expected.size(), "a result has the wrong number of elements");
  double distance = 0;
  double norm = 0;
  for (std::size_t i = 0; i < found.size(); ++i) {
    distance += (found[i] - expected[i]) * (found[i] - expected[i]);
    norm += expected[i] * expected[i];
  }
  return std::sqrt(distance / norm);
}

void require_close(const std::string& what, std::span<const float> found,
                   std::span<const double> expected, double tolerance) {
  const double error = relative_error(found, expected);
  if (error <= tolerance) return;
  std::ostringstream text;
  text << what << " has a relative error of " << error << ", and may have " << tolerance;
  throw std::runtime_error(text.str());
}

}  // namespace worker
