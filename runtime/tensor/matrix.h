// Matrix products, without history.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/families/gemm.h"
#include "runtime/tensor/invariance.h"
#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// A matrix or a batch of them, read as it is or transposed, which takes no view.
class Factor {
 public:
  Factor(const Tensor& source, bool transposed) : tensor(source), flipped(transposed) {
    const TensorImpl& self = impl(source);
    rank_ = self.rank();
    std::copy_n(self.sizes.begin(), rank_, sizes_.begin());
    std::copy_n(self.strides.begin(), rank_, strides_.begin());
    if (!flipped) return;
    std::swap(sizes_[rank_ - 2], sizes_[rank_ - 1]);
    std::swap(strides_[rank_ - 2], strides_[rank_ - 1]);
  }

  Factor t() const { return {tensor, !flipped}; }
  IntArrayRef sizes() const { return {sizes_.data(), rank_}; }
  std::int64_t rows() const { return sizes_[rank_ - 2]; }
  std::int64_t columns() const { return sizes_[rank_ - 1]; }

  Operand as_operand() const {
    Operand result = operand(tensor);
    result.sizes = sizes_.data();
    result.strides = strides_.data();
    if (flipped) result.kind = Operand::Kind::Strided;
    return result;
  }

  const Tensor& tensor;
  const bool flipped;

 private:
  std::size_t rank_;
  std::array<std::int64_t, 3> sizes_{};
  std::array<std::int64_t, 3> strides_{};
};

/// out = a @ b + bias, where the bias is a row or undefined.
inline void gemm(const char* op, const Tensor& out, const Factor& a, const Factor& b,
                 const Tensor& bias = {}, kernel::GemmParams params = {}) {
  params.invariant |= Invariance::is_on();
  launch(op, Op::Gemm, {operand(out)}, {a.as_operand(), b.as_operand(), operand(bias)}, params);
}

inline Tensor transposed_alias(const Tensor& matrix) {
  const TensorImpl& self = impl(matrix);
  return alias(self, {self.sizes[1], self.sizes[0]}, {self.strides[1], self.strides[0]});
}

/// An alias of `count` positions along the first dimension.
inline Tensor row_range(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  const TensorImpl& self = impl(tensor);
  Shape sizes = self.sizes;
  sizes[0] = count;
  return alias(self, sizes, self.strides, first * self.strides[0]);
}

}  // namespace accrue::detail
