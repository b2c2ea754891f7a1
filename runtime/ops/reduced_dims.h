// What reductions share: which dimensions go, and the way back for their gradients.
#pragma once

#include <accrue/ops.h>

#include <cstdint>
#include <initializer_list>

#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// A reduction of a tensor of known sizes over some of its dimensions.
class ReducedDims {
 public:
  /// An empty list means all dimensions. One that is out of range or repeated is an error.
  ReducedDims(const char* op, IntArrayRef sizes, IntArrayRef dims = {}, bool keepdim = false);

  /// The operand's sizes.
  IntArrayRef sizes() const { return sizes_; }
  /// How many elements go into each result.
  std::int64_t length() const;
  /// The same dimensions, left in the result with size 1.
  ReducedDims keeping_dims() const;

  /// An uninitialised result.
  Tensor allocate(const char* op, ScalarType dtype, Device device) const;
  /// Runs a reduction kernel on `input`. The results come from `allocate`, or are undefined.
  void run(const char* op, Op kernel, std::initializer_list<const Tensor*> results,
           const TensorImpl& input, ScalarType math, const kernel::Params& params = {}) const;
  /// The same into a new result of type `dtype`.
  Tensor apply(const char* op, Op kernel, const TensorImpl& input, ScalarType dtype,
               ScalarType math, const kernel::Params& params = {}) const;
  /// The sum of `input` over `divisor`, rounded once to `dtype`. It has no history.
  Tensor sum(const char* op, const TensorImpl& input, ScalarType dtype, double divisor = 1) const;
  /// The same for the 2-norm, in the input's type.
  Tensor norm(const char* op, const TensorImpl& input) const;

  /// A view of a result, or of its gradient, that broadcasts against the operand.
  Tensor align(const Tensor& result) const;
  /// The same, with the operand's sizes.
  Tensor spread(const Tensor& result) const;

 private:
  bool reduces(std::size_t dim) const { return (mask_ >> dim & 1U) != 0; }
  Shape kept_sizes() const;
  Tensor add_up(const char* op, Op kernel, const TensorImpl& input, ScalarType dtype,
                double divisor) const;

  Shape sizes_;
  std::uint32_t mask_ = 0;
  bool keepdim_;
};

/// The gradient of `x`, given that of its extreme elements `best`. Ties get equal shares.
Tensor share_among_ties(const char* op, const ReducedDims& over, const Tensor& grad,
                        const Tensor& x, const Tensor& best);

}  // namespace accrue::detail
