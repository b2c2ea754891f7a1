// Tensors as the contiguous matrices that row kernels take.
#pragma once

#include <accrue/ops.h>

#include <cstdint>

#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// `x` itself if it is undefined, or contiguous and of `dtype`. Else such a copy, without history.
inline Tensor packed(const char* op, const Tensor& x, ScalarType dtype) {
  if (!x.defined()) return x;
  const TensorImpl& self = impl(x);
  if (self.contiguous && self.dtype == dtype) return x;
  Tensor out = allocate(op, self.sizes, dtype, self.device);
  copy(op, out, x);
  return out;
}

/// The elements of a tensor without gaps as one row, in the order of their addresses.
inline Operand flat_operand(const Tensor& x) {
  static constexpr std::int64_t kUnit = 1;
  if (!x.defined()) return {};
  Operand result = operand(impl(x));
  result.sizes = &impl(x).count;
  result.strides = &kUnit;
  result.rank = 1;
  result.kind = Operand::Kind::Contiguous;
  return result;
}

/// A number of rows of one length. It must outlive the operands that it makes.
class Rows {
 public:
  Rows(std::int64_t count, std::int64_t length) : sizes_{count, length}, strides_{length, 1} {}

  std::int64_t count() const { return sizes_[0]; }

  /// A contiguous tensor as these rows.
  Operand operator()(const Tensor& x) const {
    if (!x.defined()) return {};
    Operand result = operand(impl(x));
    result.sizes = sizes_;
    result.strides = strides_;
    result.rank = 2;
    return result;
  }

 private:
  std::int64_t sizes_[2];
  std::int64_t strides_[2];
};

}  // namespace accrue::detail
