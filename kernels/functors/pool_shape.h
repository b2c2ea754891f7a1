// Which elements of a plane belong to which window of families/pooling.h.
#pragma once

#include "kernels/api.h"
#include "kernels/families/pooling.h"
#include "kernels/scalar_fn.h"

namespace accrue::detail::kernel {

/// Places along one dimension. `first` is at most `end`.
struct PoolRange {
  std::int64_t first;
  std::int64_t end;
};

struct PoolAxis {
  /// The inputs that an output reads, in steps of the dilation and without the padding.
  ACCRUE_SCALAR_FN PoolRange reads(std::int64_t output) const {
    if (window.size == 0) return share(output, outputs, inputs);
    std::int64_t first = output * window.stride - window.padding;
    const std::int64_t end = first + reach();
    if (first < 0) first += ceil_div(-first, window.dilation) * window.dilation;
    return clipped(first, end, inputs);
  }

  /// The outputs whose windows reach over an input. With a dilation, some may step over it.
  ACCRUE_SCALAR_FN PoolRange readers(std::int64_t input) const {
    if (window.size == 0) return share(input, inputs, outputs);
    const std::int64_t padded = input + window.padding;
    const std::int64_t first = padded < reach() ? 0 : (padded - reach()) / window.stride + 1;
    return clipped(first, padded / window.stride + 1, outputs);
  }

  /// How many elements an output's average counts.
  ACCRUE_SCALAR_FN std::int64_t count(std::int64_t output, bool with_padding) const {
    const std::int64_t first = output * window.stride;
    const PoolRange range = with_padding ? clipped(first, first + window.size,
                                                   inputs + 2 * std::int64_t{window.padding})
                                         : reads(output);
    return range.end - range.first;
  }

  PoolWindow window{.size = 1};
  std::int64_t inputs = 1;
  std::int64_t outputs = 1;

 private:
  ACCRUE_SCALAR_FN std::int64_t reach() const {
    return std::int64_t{window.size - 1} * window.dilation + 1;
  }
  static ACCRUE_SCALAR_FN PoolRange clipped(std::int64_t first, std::int64_t end,
                                            std::int64_t limit) {
    if (end > limit) end = limit;
    return {first < end ? first : end, end};
  }
  /// The places among `total` that part `i` of `parts` equal ones touches.
  static ACCRUE_SCALAR_FN PoolRange share(std::int64_t i, std::int64_t parts, std::int64_t total) {
    return {i * total / parts, ceil_div((i + 1) * total, parts)};
  }
};

/// Every plane as one of three dimensions. The outermost keeps its place, and those that the plane
/// lacks come after it, with size 1.
struct PoolShape {
  /// `x` and `y` are the input and the result, or their gradients.
  PoolShape(const Operand& x, const Operand& y, const PoolParams& params)
      : fixed_divisor(params.divisor), counts_padding(params.counts_padding) {
    for (int d = 0; d < params.rank; ++d) {
      const int dim = x.rank - params.rank + d;
      axes[d == 0 ? 0 : kMaxPoolRank - params.rank + d] = {params.windows[d], x.sizes[dim],
                                                           y.sizes[dim]};
      inputs *= x.sizes[dim];
      outputs *= y.sizes[dim];
    }
    planes = x.count / inputs;
  }

  /// What the average at these coordinates divides by.
  ACCRUE_SCALAR_FN std::int64_t divisor(std::int64_t a, std::int64_t b, std::int64_t c) const {
    if (fixed_divisor != 0) return fixed_divisor;
    return axes[0].count(a, counts_padding) * axes[1].count(b, counts_padding) *
           axes[2].count(c, counts_padding);
  }

  PoolAxis axes[kMaxPoolRank];
  std::int64_t planes;
  std::int64_t inputs = 1;   ///< In a plane.
  std::int64_t outputs = 1;  ///< In a plane.
  std::int64_t fixed_divisor;
  bool counts_padding;
};

}  // namespace accrue::detail::kernel
