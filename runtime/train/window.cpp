#include "runtime/train/window.h"

#include <cmath>

namespace accrue::detail {
namespace {

/// Rounds to the loss's type. A seed that is too great is infinite, so that its window is skipped.
double round_seed(double value, ScalarType type) {
  if (type == kFloat64) return value;
  if (value > (type == kFloat16 ? 65504 : 0x1.FEp127)) return INFINITY;
  const auto single = static_cast<float>(value);
  if (type == kFloat16) return Half(single);
  if (type == kBFloat16) return BFloat16(single);
  return single;
}

}  // namespace

double Window::seed(double weight, double loss_scale, ScalarType loss_type) {
  if (counters_.first_weight == 0) counters_.first_weight = weight;
  const double wanted = loss_scale * (weight / counters_.first_weight);
  const double rounded = round_seed(wanted, loss_type);
  counters_.weight += weight;
  counters_.seeded_weight +=
      rounded == wanted || std::isinf(rounded) ? weight : weight * (rounded / wanted);
  return rounded;
}

void Window::end(bool usable) {
  ++counters_.windows;
  counters_.skipped += usable ? 0 : 1;
  reset();
}

}  // namespace accrue::detail
