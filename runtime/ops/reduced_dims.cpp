// What reductions share: which dimensions go, and the way back for their gradients.
#include "runtime/ops/reduced_dims.h"

#include "kernels/families/reductions.h"
#include "runtime/graph/node.h"
#include "runtime/ops/rows.h"
#include "runtime/tensor/invariance.h"

namespace accrue::detail {

static_assert(kernel::kMaxRank <= 32, "one bit of the mask stands for each dimension");

ReducedDims::ReducedDims(const char* op, IntArrayRef sizes, IntArrayRef dims, bool keepdim)
    : sizes_(sizes.begin(), sizes.end()), mask_(dims.empty() ? ~0U : 0U), keepdim_(keepdim) {
  for (const std::int64_t each : dims) {
    const std::size_t dim = wrap_dim(op, each, sizes.size());
    ACCRUE_CHECK(!reduces(dim), op, ": dimension ", dim, " is named twice in ", dims, ".");
    mask_ |= 1U << dim;
  }
}

std::int64_t ReducedDims::length() const {
  std::int64_t count = 1;
  for (std::size_t dim = 0; dim < sizes_.size(); ++dim) count *= reduces(dim) ? sizes_[dim] : 1;
  return count;
}

ReducedDims ReducedDims::keeping_dims() const {
  ReducedDims kept = *this;
  kept.keepdim_ = true;
  return kept;
}

Shape ReducedDims::kept_sizes() const {
  Shape kept;
  for (std::size_t dim = 0; dim < sizes_.size(); ++dim) {
    kept.push_back(reduces(dim) ? 1 : sizes_[dim]);
  }
  return kept;
}

Tensor ReducedDims::allocate(const char* op, ScalarType dtype, Device device) const {
  Shape result;
  for (std::size_t dim = 0; dim < sizes_.size(); ++dim) {
    if (!reduces(dim) || keepdim_) result.push_back(reduces(dim) ? 1 : sizes_[dim]);
  }
  return detail::allocate(op, result, dtype, device);
}

void ReducedDims::run(const char* op, Op kernel, std::initializer_list<const Tensor*> results,
                      const TensorImpl& input, ScalarType math,
                      const kernel::Params& params) const {
  const Shape sizes = kept_sizes();
  const Shape strides = contiguous_strides(sizes);
  SmallVector<Operand, 2> writes;
  for (const Tensor* result : results) {
    Operand& out = writes.emplace_back(operand(*result));
    out.sizes = sizes.data();
    out.strides = strides.data();
    out.rank = static_cast<std::int32_t>(sizes.size());
  }
  const Operand reads[] = {operand(input)};
  launch(op, kernel, {{writes.data(), writes.size()}, reads, params, compute_type(math)});
}

Tensor ReducedDims::apply(const char* op, Op kernel, const TensorImpl& input, ScalarType dtype,
                          ScalarType math, const kernel::Params& params) const {
  Tensor out = allocate(op, dtype, input.device);
  run(op, kernel, {&out}, input, math, params);
  return out;
}

Tensor ReducedDims::sum(const char* op, const TensorImpl& input, ScalarType dtype,
                        double divisor) const {
  return add_up(op, Op::Sum, input, dtype, divisor);
}

Tensor ReducedDims::norm(const char* op, const TensorImpl& input) const {
  return add_up(op, Op::Norm, input, input.dtype, 1);
}

// A kernel's order of additions follows the layout, which may differ between one sample and
// several. So an invariant sum first gives each result's terms a row of their own.
Tensor ReducedDims::add_up(const char* op, Op kernel, const TensorImpl& input, ScalarType dtype,
                           double divisor) const {
  if (!Invariance::is_on() || !isFloatingType(dtype) || input.count == 0) {
    return apply(op, kernel, input, dtype, dtype, kernel::SumParams{.divisor = divisor});
  }
  Shape sizes;
  Shape strides;
  for (const bool reduced : {false, true}) {
    for (std::size_t dim = 0; dim < sizes_.size(); ++dim) {
      if (reduces(dim) != reduced) continue;
      sizes.push_back(input.sizes[dim]);
      strides.push_back(input.strides[dim]);
    }
  }
  Tensor out = allocate(op, dtype, input.device);
  launch(op, kernel, {Rows(out.numel(), 1)(out)},
         {Rows(out.numel(), length())(packed(op, alias(input, sizes, strides), input.dtype))},
         kernel::SumParams{.divisor = divisor, .invariant = true}, compute_type(dtype));
  return out;
}

Tensor ReducedDims::align(const Tensor& result) const {
  return keepdim_ || impl(result).rank() == 0 ? result : result.view(kept_sizes());
}

Tensor ReducedDims::spread(const Tensor& result) const {
  if (grad_mode) return align(result).expand(sizes_);
  const TensorImpl& source = impl(result);
  Shape strides;
  for (std::size_t dim = 0, next = 0; dim < sizes_.size(); ++dim) {
    strides.push_back(reduces(dim) ? 0 : source.strides[next]);
    next += !reduces(dim) || keepdim_;
  }
  return alias(source, sizes_, strides);
}

Tensor share_among_ties(const char* op, const ReducedDims& over, const Tensor& grad,
                        const Tensor& x, const Tensor& best) {
  // Where there is a NaN, `best` is NaN and equals nothing.
  const Tensor tied = maximum(x == over.align(best), x.isnan());
  const Tensor ties = over.keeping_dims().sum(op, impl(tied), compute_type(x.scalar_type()));
  return where(tied, over.align(grad) / ties, 0);
}

}  // namespace accrue::detail
