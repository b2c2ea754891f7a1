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
  // Without loss scaling, a little of float16's range above 1 is better spent on small gradients.
  constexpr double kHeadroom = 64;
  const double most = scales_loss_ ? 1 : kHeadroom;
  double& reference = counters_.first_weight;
  counters_.is_bounded |= share.is_bounded;
  if (is_invariant_) {
    reference = 1;
    return 1;
  }
  if (reference == 0) {
    reference = share.is_summed ? std::min(next_power_of_two(share.weight), 1.0) : share.weight;
  }
  const double ratio = share.weight / reference;
  const bool is_infinite = share.loss_type == kFloat16 && std::isinf(round_seed(ratio, kFloat16));
  if (ratio <= most || !(scales_loss_ || counters_.is_bounded || is_infinite)) return 1;
  const double growth = next_power_of_two(ratio / most);
  reference *= growth;
  return 1 / growth;
}

Seed Window::seed(const Share& share, double loss_scale) {
  const double wanted =
      loss_scale * ((share.is_summed ? 1 : share.weight) / counters_.first_weight);
  double rounded = round_seed(wanted, share.loss_type);
  // A light mean may vanish beside the others, but this would be every summed loss of the window.
  if (rounded == 0 && share.is_summed) rounded = INFINITY;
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
