// Products that are built on `matmul`, and follow its rules.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

/// Multiplies two batches of matrices, without broadcasting.
inline Tensor bmm(const Tensor& x, const Tensor& other) { return x.bmm(other); }
/// The inner and the outer product of two vectors.
inline Tensor dot(const Tensor& x, const Tensor& other) { return x.dot(other); }
inline Tensor outer(const Tensor& x, const Tensor& other) { return x.outer(other); }
/// Multiplies a matrix by a vector.
inline Tensor mv(const Tensor& x, const Tensor& vector) { return x.mv(vector); }
/// beta * x + alpha * mm(a, b), and the same with bmm. With a beta of 0, `x` is not read.
inline Tensor addmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
                    const Scalar& alpha = 1) {
  return x.addmm(a, b, beta, alpha);
}
inline Tensor baddbmm(const Tensor& x, const Tensor& a, const Tensor& b, const Scalar& beta = 1,
                      const Scalar& alpha = 1) {
  return x.baddbmm(a, b, beta, alpha);
}
/// A sum of products in Einstein notation, such as "bij,bjk->bik", with "..." for leading
/// dimensions. Operands are contracted from left to right. There may be at most 16 distinct
/// indices.
Tensor einsum(std::string_view equation, TensorList operands);

}  // namespace accrue
