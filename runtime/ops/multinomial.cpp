// Drawing categories by their weights. The arithmetic is float64, so rare ones are not lost.
#include "runtime/ops/elements.h"

namespace accrue {

using namespace detail;

namespace {

/// Each row over its greatest weight, so that no sum overflows.
Tensor scaled_weights(const Tensor& weights) {
  const Tensor wide = weights.detach().to(kFloat64);
  const Tensor greatest = std::get<0>(wide.max(-1, true));
  if (const Tensor usable = greatest.isfinite() & (greatest > 0);
      !(usable & (wide >= 0)).all().item<bool>()) {
    const Tensor bad = wide.masked_select(~(wide.isfinite() & (wide >= 0)));
    ACCRUE_CHECK(bad.numel() == 0, "multinomial: a probability is ", bad[0].item(),
                 ". All must be finite and not negative.");
    fail({"multinomial: the probabilities of row ",
          nonzero_positions("multinomial", ~usable)[0].item(), " are all zero."});
  }
  return wide / greatest;
}

}  // namespace

Tensor Tensor::multinomial(std::int64_t num_samples, bool replacement,
                           const std::optional<Generator>& generator) const {
  constexpr const char* kOp = "multinomial";
  const TensorImpl& self = floating_impl(kOp, *this);
  ACCRUE_CHECK((self.rank() == 1 || self.rank() == 2) && size(-1) > 0, kOp,
               ": needs a vector or a matrix with at least one category, not ", Describe{*this},
               ".");
  ACCRUE_CHECK(num_samples > 0, kOp, ": the number of samples is ", num_samples,
               ". It must be positive.");
  ACCRUE_CHECK(replacement || num_samples <= size(-1), kOp, ": cannot draw ", num_samples,
               " samples from ", size(-1), " categories without replacement.");
  const Tensor weights = scaled_weights(*this);
  Shape draws = self.sizes;
  if (replacement || num_samples == 1) {
    draws.back() = num_samples;
    const Tensor ends = weights.cumsum(-1);
    const Tensor points = rand(draws, generator, weights.options()) * ends.slice(-1, -1);
    return search_sorted(kOp, ends.slice(-1, 0, -1), points, true);
  }
  // Each category waits an exponential time at the rate of its weight, and the first ones win.
  const Tensor times = -(1 - rand(draws, generator, weights.options())).log() / weights;
  return std::get<1>(times.topk(num_samples, -1, false));
}

}  // namespace accrue
