#include "runtime/engine/spot_check.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include <algorithm>
#include <cmath>

#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/slices.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

constexpr const char* kSpotCheck = "checkpoint";

/// All of a small tensor, or an even grid over a large one.
Tensor spots_of(const Tensor& tensor) {
  constexpr double kMost = 256;
  const TensorImpl& self = impl(tensor);
  Shape sizes = self.sizes, strides = self.strides;
  const auto dims = std::ranges::count_if(sizes, [](std::int64_t each) { return each > 1; });
  for (std::size_t d = 0; static_cast<double>(self.count) > kMost && d < sizes.size(); ++d) {
    const std::int64_t most = std::lround(std::pow(kMost, 1 / static_cast<double>(dims)));
    const std::int64_t step = kernel::ceil_div(sizes[d], most);
    sizes[d] = kernel::ceil_div(sizes[d], step);
    strides[d] *= step;
  }
  return alias(self, sizes, strides);
}

}  // namespace

std::size_t SpotCheck::note(const Tensor& saved) {
  const Tensor values = duplicate(kSpotCheck, spots_of(saved), saved.dtype());
  const std::size_t tally =
      std::ranges::find(tallies_, saved.device(), &Tally::device) - tallies_.begin();
  if (tally == tallies_.size()) tallies_.push_back({saved.device()});
  spots_.push_back({values, tally, tallies_[tally].count});
  tallies_[tally].count += values.numel();
  return spots_.size() - 1;
}

void SpotCheck::start() {
  for (Tally& each : tallies_)
    each.ratios = ones({each.count}, dtype(kFloat64).device(each.device));
}

void SpotCheck::compare(std::size_t number, const Tensor& saved) {
  const auto& [values, tally, offset] = spots_[number];
  const Tensor ratios = alias(impl(tallies_[tally].ratios), values.sizes(),
                              contiguous_strides(values.sizes()), offset);
  claim(values);
  claim(ratios);
  map_into(kSpotCheck, Op::Div, impl(ratios), kFloat64, impl(spots_of(saved)), impl(values));
}

// Zeros, infinities and NaNs that have stayed so give NaN, which is never counted.
void SpotCheck::finish(bool may_round_differently) {
  constexpr const char* kDiffers =
      "checkpoint: the function computed other values when it was run again. It must do the same "
      "work both times, so capture by value whatever changes before backward";
  const NoGradGuard no_grad;
  for (Tally& each : tallies_) {
    const Tensor ratios = std::exchange(each.ratios, {});
    claim(ratios);
    const Tensor differing = ((ratios - 1).abs() > (may_round_differently ? 0x1p-6 : 0)).sum();
    const Tensor fails = differing > (may_round_differently ? each.count / 50 : 0);
    if (each.device.is_cpu()) {
      ACCRUE_CHECK(!fails.item<bool>(), kDiffers, ".");
    } else {
      // A bad index is the one fault that a device can report.
      gather_rows(kDiffers, empty({1}, ratios.options()), ratios.narrow(0, 0, 1), 0,
                  fails.to(kInt64).view({1}));
    }
  }
}

}  // namespace accrue::detail
