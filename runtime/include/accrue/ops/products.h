// Products that are made of `matmul`, and follow its rules.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

/// Of two batches of matrices, with no broadcasting.
inline Tensor bmm(const Tensor& x, const Tensor& other) { return x.bmm(other); }
/// Of two vectors.
inline Tensor dot(const Tensor& x, const Tensor& other) { return x.dot(other); }
inline Tensor outer(const Tensor& x, const Tensor& other) { return x.outer(other); }
/// Of a matrix and a vector.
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
/// A sum of products in Einstein's notation, such as "bij,bjk->bik", with "..." for leading
/// dimensions. Operands are multiplied from left to right. At most 16 indices may differ.
Tensor einsum(std::string_view equation, TensorList operands);

}  // namespace accrue
