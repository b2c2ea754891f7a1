#include "runtime/train/window.h"

#include <algorithm>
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

/// The least that is no less than `value`, as far as there is one.
double next_power_of_two(double value) {
  const double below = std::ldexp(1.0, std::min(std::ilogb(value), 1022));
  return below < value ? 2 * below : below;
}

}  // namespace

double Window::rebase(const Share& share) {
  double& reference = counters_.first_weight;
  counters_.has_summed_loss |= share.is_summed;
  if (is_invariant_) {
    reference = 1;
  } else if (reference == 0) {
    reference = share.is_summed ? next_power_of_two(share.weight) : share.weight;
  }
  const double ratio = share.weight / reference;
  if (is_invariant_ || ratio <= 1) return 1;
  if (!scales_loss_ && !counters_.has_summed_loss &&
      !(share.loss_type == kFloat16 && std::isinf(round_seed(ratio, kFloat16)))) {
    return 1;
  }
  const double growth = next_power_of_two(ratio);
  reference *= growth;
  return 1 / growth;
}

Seed Window::seed(const Share& share, double loss_scale) {
  const double wanted =
      loss_scale * ((share.is_summed ? 1 : share.weight) / counters_.first_weight);
  const double rounded = round_seed(wanted, share.loss_type);
  const double error = rounded == wanted || std::isinf(rounded) ? 1 : rounded / wanted;
  // While all seeds have one error, the total does not depend on how the weights were split.
  const bool is_uniform = counters_.seeded_weight == counters_.weight * error;
  counters_.weight += share.weight;
  counters_.seeded_weight =
      is_uniform ? counters_.weight * error : counters_.seeded_weight + share.weight * error;
  return {rounded, share.is_summed ? error : share.weight * error};
}

void Window::end(bool usable) {
  ++counters_.windows;
  counters_.skipped += usable ? 0 : 1;
  reset();
}

}  // namespace accrue::detail
