// matmul under its narrower names.
#include <accrue/ops.h>

#include "runtime/tensor/tensor_impl.h"

namespace accrue {

using namespace detail;

namespace {

/// matmul, of operands that have exactly these numbers of dimensions.
Tensor product_of_ranks(const char* op, const Tensor& a, std::size_t rank_of_a, const Tensor& b,
                        std::size_t rank_of_b) {
  const TensorImpl& left = floating_impl(op, a);
  const TensorImpl& right = floating_impl(op, b);
  ACCRUE_CHECK(left.rank() == rank_of_a && right.rank() == rank_of_b, op, ": needs ", rank_of_a,
               " and ", rank_of_b, " dimensions, not ", Describe{a}, " and ", Describe{b}, ".");
  ACCRUE_CHECK(left.dtype == right.dtype && a.size(-1) == b.size(rank_of_b == 3 ? 1 : 0) &&
                   (rank_of_a < 3 || a.size(0) == b.size(0)),
               op, ": ", Describe{a}, " and ", Describe{b},
               " cannot be multiplied: their types, inner sizes and batch sizes must agree.");
  return matmul(a, b);
}

Tensor add_product(const char* op, const Tensor& x, const Tensor& a, const Tensor& b,
                   std::size_t rank, double beta, double alpha) {
  const TensorImpl& self = floating_impl(op, x);
  const Tensor product = product_of_ranks(op, a, rank, b, rank);
  ACCRUE_CHECK(self.dtype == product.dtype() && broadcasts_to(self.sizes, product.sizes()), op,
               ": ", Describe{x}, " cannot be added to the product, which is ", Describe{product},
               ".");
  // Choosing, unlike multiplying by zero, drops a NaN.
  const Tensor kept = beta == 0 ? where(x.new_zeros({}, kBool), x, 0) : beta == 1 ? x : x * beta;
  return (alpha == 1 ? product : product * alpha) + kept;
}

}  // namespace

Tensor Tensor::bmm(const Tensor& other) const {
  return product_of_ranks("bmm", *this, 3, other, 3);
}
Tensor Tensor::dot(const Tensor& other) const {
  return product_of_ranks("dot", *this, 1, other, 1);
}
Tensor Tensor::mv(const Tensor& vector) const {
  return product_of_ranks("mv", *this, 2, vector, 1);
}

Tensor Tensor::outer(const Tensor& other) const {
  ACCRUE_CHECK(strided_impl("outer", *this).rank() == 1 && strided_impl("outer", other).rank() == 1,
               "outer: needs two vectors, not ", Describe{*this}, " and ", Describe{other}, ".");
  return unsqueeze(1) * other;
}

Tensor Tensor::addmm(const Tensor& a, const Tensor& b, const Scalar& beta,
                     const Scalar& alpha) const {
  return add_product("addmm", *this, a, b, 2, beta.toDouble(), alpha.toDouble());
}

Tensor Tensor::baddbmm(const Tensor& a, const Tensor& b, const Scalar& beta,
                       const Scalar& alpha) const {
  return add_product("baddbmm", *this, a, b, 3, beta.toDouble(), alpha.toDouble());
}

}  // namespace accrue
