// Random numbers of other distributions than those with kernels.
#include <accrue/grad_mode.h>

#include <cmath>

#include "runtime/graph/in_place.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/factory.h"
#include "runtime/ops/require.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

namespace {

using Source = std::optional<Generator>;

/// Numbers are drawn in these options, and rounded to half precision only at the end.
TensorOptions drawing_options(const TensorImpl& like) {
  return dtype(like.dtype == kFloat64 ? kFloat64 : kFloat32).device(like.device);
}

/// The same for a floating tensor that `op` is about to fill.
TensorOptions filling_options(const char* op, const Tensor& self) {
  writable_impl(op, self, nullptr);
  return drawing_options(floating_impl(op, self));
}

const Tensor& stretch(const Tensor& values, double scale, double offset) {
  if (scale != 1) values.mul_(scale);
  if (offset != 0) values.add_(offset);
  return values;
}

void check_deviation(const char* op, double deviation) {
  ACCRUE_CHECK(deviation >= 0, op, ": the deviation is ", deviation, ", but must not be negative.");
}

/// Records a sample, which does not vary smoothly with the distribution's parameters.
Tensor with_zero_gradient(const char* name, Tensor sample, const Tensor& a, const Tensor& b = {}) {
  if (Recorder rec{sample, a, b}) {
    rec.attach(name, [](const Tensor& grad, InputGrads& grads) {
      for (const std::size_t i : {0, 1}) {
        if (grads.needs(i)) grads[i] = zeros_like(grad);
      }
    });
  }
  return sample;
}

}  // namespace

Tensor& Tensor::uniform_(double from, double to, const Source& generator) const {
  ACCRUE_CHECK(from <= to && std::isfinite(to - from), "uniform_: [", from, ", ", to,
               ") is not a finite range.");
  const TensorOptions wide = filling_options("uniform_", *this);
  // Rounding may carry a number up to `to`, which is outside the range.
  const Tensor values = stretch(rand(sizes(), generator, wide), to - from, from).to(dtype());
  return copy_(accrue::where(values >= to, from, values));
}

Tensor& Tensor::normal_(double mean, double deviation, const Source& generator) const {
  check_deviation("normal_", deviation);
  const TensorOptions wide = filling_options("normal_", *this);
  return copy_(stretch(randn(sizes(), generator, wide), deviation, mean));
}

Tensor& Tensor::bernoulli_(double p, const Source& generator) const {
  ACCRUE_CHECK(p >= 0 && p <= 1, "bernoulli_: the probability is ", p, ". It must be in [0, 1].");
  const TensorImpl& self = writable_impl("bernoulli_", *this, nullptr);
  return copy_(rand(self.sizes, generator, drawing_options(self)) < p);
}

Tensor& Tensor::random_(std::int64_t from, std::int64_t to, const Source& generator) const {
  ACCRUE_CHECK(from < to, "random_: the range [", from, ", ", to, ") is empty.");
  const TensorImpl& self = writable_impl("random_", *this, nullptr);
  return copy_(randint(from, to, self.sizes, generator, options()));
}

Tensor Tensor::bernoulli(const Source& generator) const {
  const TensorImpl& self = floating_impl("bernoulli", *this);
  require_all("bernoulli: a probability is outside [0, 1]", ge(0) & le(1), *this);
  const TensorOptions wide = drawing_options(self);
  const Tensor chosen = rand(self.sizes, generator, wide) < detach().to(wide);
  return with_zero_gradient("BernoulliBackward0", chosen.to(self.dtype), *this);
}

Tensor normal(double mean, double deviation, IntArrayRef sizes, const Source& generator,
              TensorOptions options) {
  check_deviation("normal", deviation);
  Tensor out = new_leaf("normal", sizes, options);
  const TensorOptions wide = drawing_options(floating_impl("normal", out));
  copy("normal", out, stretch(randn(sizes, generator, wide), deviation, mean));
  return out;
}

Tensor normal(const Tensor& mean, double deviation, const Source& generator) {
  check_deviation("normal", deviation);
  const TensorImpl& self = floating_impl("normal", mean);
  const Tensor noise = randn(self.sizes, generator, drawing_options(self));
  return with_zero_gradient("NormalBackward1", mean.detach().add(noise, deviation).to(self.dtype),
                            mean);
}

Tensor normal(double mean, const Tensor& deviation, const Source& generator) {
  const TensorOptions wide = drawing_options(floating_impl("normal", deviation));
  return normal(full({}, mean, wide), deviation, generator).to(deviation.dtype());
}

Tensor normal(const Tensor& mean, const Tensor& deviation, const Source& generator) {
  const TensorImpl& centre = floating_impl("normal", mean);
  const TensorImpl& width = floating_impl("normal", deviation);
  const Shape sizes = broadcast_sizes("normal", centre.sizes, width.sizes);
  require_all("normal: a deviation is negative or NaN", deviation >= 0, deviation);
  const Tensor noise = randn(sizes, generator, drawing_options(centre)) * deviation.detach();
  return with_zero_gradient(
      "NormalBackward3", (noise + mean.detach()).to(result_type(centre, width)), mean, deviation);
}

Tensor feature_dropout(const Tensor& x, double p, bool train) {
  ACCRUE_CHECK(p >= 0 && p <= 1, "feature_dropout: the probability is ", p,
               ". It must be in [0, 1].");
  if (defined_impl("feature_dropout", x).count == 0 || p == 0 || !train) return x;
  const TensorImpl& self = floating_impl("feature_dropout", x);
  ACCRUE_CHECK(self.rank() >= 2, "feature_dropout: ", Describe{x},
               " has no dimension of channels.");
  Shape sizes(self.rank(), 1);
  sizes[0] = self.sizes[0];
  sizes[1] = self.sizes[1];
  return (x * dropout(ones(sizes, drawing_options(self)), p, true)).to(self.dtype);
}

}  // namespace accrue
