// Random tensors, and dropout.
#include <cstdint>

#include "runtime/graph/recorder.h"
#include "runtime/ops/factory.h"
#include "runtime/ops/rows.h"
#include "runtime/tensor/integer_range.h"
#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/random.h"

namespace accrue {

using namespace detail;

namespace {

/// Fills a fresh tensor.
Tensor sample(const char* op, Op kernel, Tensor out, const kernel::Params& params) {
  launch(op, kernel, {flat_operand(out)}, {}, params);
  return out;
}

Tensor sample_reals(const char* op, Op kernel, const Tensor& out,
                    const std::optional<Generator>& generator = {}) {
  ACCRUE_CHECK(isFloatingType(impl(out).dtype), op, ": the result cannot be of type ",
               impl(out).dtype, ". Pass a floating type, or use randint.");
  return sample(op, kernel, out, draw_random(op, out.device(), generator));
}

Tensor sample_like(const char* op, Op kernel, const Tensor& source, TensorOptions options) {
  strided_impl(op, source);
  return sample_reals(op, kernel, new_leaf_like(op, source, options));
}

/// Whether `type` holds every integer from `least` to `most` exactly.
bool holds_integers(ScalarType type, std::int64_t least, std::int64_t most) {
  const auto within = [&](int bits) {
    return least >= -(std::int64_t{1} << bits) && most <= std::int64_t{1} << bits;
  };
  switch (type) {
    case kFloat16: return within(11);
    case kBFloat16: return within(8);
    case kFloat32: return within(24);
    case kFloat64: return within(53);
    default: return least >= integer_range(type).least && most <= integer_range(type).most;
  }
}

void check_integers(const char* op, ScalarType type, std::int64_t least, std::int64_t most) {
  ACCRUE_CHECK(holds_integers(type, least, most), op, ": type ", type,
               " cannot hold every integer from ", least, " to ", most, ". Pass a wider type.");
}

}  // namespace

Tensor rand(IntArrayRef sizes, TensorOptions options) { return rand(sizes, std::nullopt, options); }

Tensor rand(IntArrayRef sizes, const GeneratorArgument& generator, TensorOptions options) {
  return sample_reals("rand", Op::Uniform, new_leaf("rand", sizes, options), generator);
}

Tensor rand_like(const Tensor& source, TensorOptions options) {
  return sample_like("rand_like", Op::Uniform, source, options);
}

Tensor randn(IntArrayRef sizes, TensorOptions options) {
  return randn(sizes, std::nullopt, options);
}

Tensor randn(IntArrayRef sizes, const GeneratorArgument& generator, TensorOptions options) {
  return sample_reals("randn", Op::Normal, new_leaf("randn", sizes, options), generator);
}

Tensor randn_like(const Tensor& source, TensorOptions options) {
  return sample_like("randn_like", Op::Normal, source, options);
}

Tensor randint(std::int64_t high, IntArrayRef sizes, TensorOptions options) {
  return randint(0, high, sizes, options);
}

Tensor randint(std::int64_t low, std::int64_t high, IntArrayRef sizes, TensorOptions options) {
  return randint(low, high, sizes, std::nullopt, options);
}

Tensor randint(std::int64_t high, IntArrayRef sizes, const GeneratorArgument& generator,
               TensorOptions options) {
  return randint(0, high, sizes, generator, options);
}

Tensor randint(std::int64_t low, std::int64_t high, IntArrayRef sizes,
               const GeneratorArgument& generator, TensorOptions options) {
  ACCRUE_CHECK(low < high, "randint: the range [", low, ", ", high, ") is empty.");
  check_integers("randint", options.dtype(), low, high - 1);
  const Tensor out = new_leaf("randint", sizes, options);
  return sample(
      "randint", Op::RandomInt, out,
      kernel::RandomIntParams{draw_random("randint", out.device(), generator), low, high});
}

Tensor randperm(std::int64_t n, TensorOptions options) {
  return randperm(n, std::nullopt, options);
}

Tensor randperm(std::int64_t n, const GeneratorArgument& generator, TensorOptions options) {
  const Tensor out = new_leaf("randperm", n, options, kInt64);
  ACCRUE_CHECK(impl(out).dtype != kBool, "randperm: a permutation cannot be of type bool.");
  check_integers("randperm", impl(out).dtype, 0, n - 1);
  return sample("randperm", Op::Permutation, out, draw_random("randperm", out.device(), generator));
}

Tensor dropout(const Tensor& x, double p, bool train) {
  static constexpr const char* kOp = "dropout";
  ACCRUE_CHECK(p >= 0 && p <= 1, "dropout: the probability is ", p, ". It must be in [0, 1].");
  if (defined_impl(kOp, x).count == 0 || p == 0 || !train) return x;

  // The mask is wide because 1 / (1 - p), rounded to half precision, would bias the mean.
  const TensorImpl& self = floating_impl(kOp, x);
  const Tensor mask = allocate(kOp, self.sizes, compute_type(self.dtype), self.device);
  sample(kOp, Op::DropoutMask, mask,
         kernel::DropoutParams{.ticket = draw_random(kOp, self.device), .probability = p});
  Tensor out = map(kOp, Op::Mul, self.dtype, self.dtype, self, impl(mask));
  if (Recorder rec{out, x}) {
    rec.attach("MulBackward0",
               [saved = rec.save_constant(mask)](const Tensor& grad, InputGrads& grads) {
                 grads[0] = grad * grads.load(saved);
               });
  }
  return out;
}

}  // namespace accrue
