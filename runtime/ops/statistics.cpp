// Reductions that are made of those with kernels.
#include <algorithm>
#include <cmath>

#include "runtime/graph/recorder.h"
#include "runtime/ops/reduced_dims.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

namespace {

using Pair = std::tuple<Tensor, Tensor>;
using Correction = std::optional<Scalar>;

/// Reverses the order of numbers, and is its own inverse. No integer overflows.
Tensor reversed(const Tensor& x) { return x.is_floating_point() ? -x : -1 - x.to(kInt64); }

/// `x`, if it has something to search along `dims`.
const Tensor& searchable(const char* op, const Tensor& x, IntArrayRef dims) {
  ACCRUE_CHECK(ReducedDims(op, strided_impl(op, x).sizes, dims).length() > 0, op, ": ", Describe{x},
               " is empty along the dimensions to search.");
  return x;
}

enum class Spread : std::uint8_t { Variance, Deviation };

/// The spread, and the mean.
Pair spread_of(const char* op, Spread kind, const Tensor& x, IntArrayRef dims,
               const Correction& correction, bool keepdim) {
  const ReducedDims over(op, floating_impl(op, x).sizes, dims, keepdim);
  const double freedom = static_cast<double>(over.length()) - correction.value_or(1).toDouble();
  if (freedom <= 0) {
    warn({op, ": ", Describe{x}, " has too few elements for a correction of ",
          correction.value_or(1), ", so the result is not finite."});
  }
  const double divisor = std::max(freedom, 0.0);
  const Tensor in = widen(x);
  const Tensor mean = in.mean(dims, keepdim);
  const Tensor rough = in - over.align(mean);
  // What these average to is the mean's rounding error, which would count as spread.
  const Tensor offsets = rough - rough.detach().mean(dims, /*keepdim=*/true);
  const Tensor spread = kind == Spread::Variance
                            ? offsets.square().sum(dims, keepdim) / divisor
                            : offsets.norm(2, dims, keepdim) / std::sqrt(divisor);
  return {spread.to(x.dtype()), mean.to(x.dtype())};
}

}  // namespace

Tensor Tensor::min() const {
  return reversed(reversed(searchable("min", *this, {})).max()).to(dtype());
}

Pair Tensor::min(std::int64_t dim, bool keepdim) const {
  auto [values, positions] = reversed(searchable("min", *this, dim)).max(dim, keepdim);
  return {reversed(values).to(dtype()), std::move(positions)};
}

Tensor Tensor::min(const Tensor& other) const { return minimum(*this, other); }

Tensor Tensor::argmin(std::optional<std::int64_t> dim, bool keepdim) const {
  searchable("argmin", *this, dim ? IntArrayRef(*dim) : IntArrayRef());
  ACCRUE_CHECK(dtype() != kBool, "argmin: ", Describe{*this},
               " holds no numbers. Convert it to uint8 first.");
  return reversed(detach()).argmax(dim, keepdim);
}

Tensor Tensor::amax(IntArrayRef dims, bool keepdim) const {
  const TensorImpl& self = impl(searchable("amax", *this, dims));
  ReducedDims over("amax", self.sizes, dims, keepdim);
  Tensor out = over.allocate("amax", self.dtype, self.device);
  const Tensor no_positions;
  over.run("amax", Op::Max, {&out, &no_positions}, self, self.dtype);
  if (Recorder rec{out, *this}) {
    rec.attach("AmaxBackward0", [x = rec.save(0), best = rec.save_result(), over = std::move(over)](
                                    const Tensor& grad, InputGrads& grads) {
      grads[0] = share_among_ties("amax", over, grad, grads.load(x), grads.load(best));
    });
  }
  return out;
}

Tensor Tensor::amin(IntArrayRef dims, bool keepdim) const {
  return reversed(reversed(searchable("amin", *this, dims)).amax(dims, keepdim)).to(dtype());
}

Tensor Tensor::prod(std::optional<ScalarType> type) const {
  strided_impl("prod", *this);
  return flatten().prod(0, false, type);
}

// The last of the running products, whose gradient does not divide, so zeros need no care.
Tensor Tensor::prod(std::int64_t dim, bool keepdim, std::optional<ScalarType> type) const {
  const TensorImpl& self = strided_impl("prod", *this);
  wrap_dim("prod", dim, self.rank());
  const ScalarType result = type.value_or(isFloatingType(self.dtype) ? self.dtype : kInt64);
  const Tensor rest = to(result).to(compute_type(result));
  if (self.rank() == 0) return rest.to(result, false, /*copy=*/true);
  if (rest.size(dim) == 0) return (rest.sum(dim, keepdim) + 1).to(result);
  const Tensor running = rest.cumprod(dim, result == kBool ? kInt64 : rest.dtype());
  return running.slice(dim, -1).sum(dim, keepdim).to(result);
}

Tensor Tensor::logsumexp(IntArrayRef dims, bool keepdim) const {
  const ScalarType type = floating(strided_impl("logsumexp", *this).dtype);
  const ReducedDims over("logsumexp", sizes(), dims, keepdim);
  const Tensor in = to(compute_type(type));
  if (numel() == 0) return in.exp().sum(dims, keepdim).log().to(type);
  const Tensor peak = in.detach().amax(dims, keepdim).nan_to_num(0, 0, 0);
  return ((in - over.align(peak)).exp().sum(dims, keepdim).log() + peak).to(type);
}

Tensor Tensor::count_nonzero(IntArrayRef dims) const {
  const ReducedDims over("count_nonzero", strided_impl("count_nonzero", *this).sizes, dims);
  return over.sum("count_nonzero", impl(ne(0)), kInt64);
}

Tensor Tensor::var(bool unbiased) const { return var(std::nullopt, unbiased); }
Tensor Tensor::var(int dim) const { return var(std::int64_t{dim}, true); }
Tensor Tensor::var(OptionalIntArrayRef dims, bool unbiased, bool keepdim) const {
  return var(dims, Correction(int{unbiased}), keepdim);
}
Tensor Tensor::var(OptionalIntArrayRef dims, const Correction& correction, bool keepdim) const {
  return std::get<0>(spread_of("var", Spread::Variance, *this, dims, correction, keepdim));
}

Tensor Tensor::std(bool unbiased) const { return std(std::nullopt, unbiased); }
Tensor Tensor::std(int dim) const { return std(std::int64_t{dim}, true); }
Tensor Tensor::std(OptionalIntArrayRef dims, bool unbiased, bool keepdim) const {
  return std(dims, Correction(int{unbiased}), keepdim);
}
Tensor Tensor::std(OptionalIntArrayRef dims, const Correction& correction, bool keepdim) const {
  return std::get<0>(spread_of("std", Spread::Deviation, *this, dims, correction, keepdim));
}

Pair var_mean(const Tensor& x, bool unbiased) { return var_mean(x, std::nullopt, unbiased); }
Pair var_mean(const Tensor& x, int dim) { return var_mean(x, std::int64_t{dim}, true); }
Pair var_mean(const Tensor& x, OptionalIntArrayRef dims, bool unbiased, bool keepdim) {
  return var_mean(x, dims, Correction(int{unbiased}), keepdim);
}
Pair var_mean(const Tensor& x, OptionalIntArrayRef dims, const Correction& correction,
              bool keepdim) {
  return spread_of("var_mean", Spread::Variance, x, dims, correction, keepdim);
}

Pair std_mean(const Tensor& x, bool unbiased) { return std_mean(x, std::nullopt, unbiased); }
Pair std_mean(const Tensor& x, int dim) { return std_mean(x, std::int64_t{dim}, true); }
Pair std_mean(const Tensor& x, OptionalIntArrayRef dims, bool unbiased, bool keepdim) {
  return std_mean(x, dims, Correction(int{unbiased}), keepdim);
}
Pair std_mean(const Tensor& x, OptionalIntArrayRef dims, const Correction& correction,
              bool keepdim) {
  return spread_of("std_mean", Spread::Deviation, x, dims, correction, keepdim);
}

}  // namespace accrue
