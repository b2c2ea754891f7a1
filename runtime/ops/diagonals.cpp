// Diagonals and triangles of matrices.
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/graph/recorder.h"
#include "runtime/graph/view.h"

namespace accrue {

using namespace detail;

namespace {

/// For each element of the last two dimensions, the diagonal that it lies on.
Tensor diagonal_numbers(const char* op, const Tensor& x) {
  ACCRUE_CHECK(strided_impl(op, x).rank() >= 2, op, ": needs at least two dimensions, not ",
               Describe{x}, ".");
  return arange(x.size(-1), x.device()) - arange(x.size(-2), x.device()).unsqueeze(1);
}

}  // namespace

Tensor Tensor::diagonal(std::int64_t offset, std::int64_t dim1, std::int64_t dim2) const {
  const TensorImpl& self = strided_impl("diagonal", *this);
  const std::size_t rows = wrap_dim("diagonal", dim1, self.rank());
  const std::size_t columns = wrap_dim("diagonal", dim2, self.rank());
  ACCRUE_CHECK(rows != columns, "diagonal: ", dim1, " and ", dim2, " are the same dimension of ",
               Describe{*this}, ".");
  const std::int64_t down = -std::clamp<std::int64_t>(offset, -self.sizes[rows], 0);
  const std::int64_t across = std::clamp<std::int64_t>(offset, 0, self.sizes[columns]);
  Shape shape;
  Shape steps;
  for (std::size_t d = 0; d < self.rank(); ++d) {
    if (d == rows || d == columns) continue;
    shape.push_back(self.sizes[d]);
    steps.push_back(self.strides[d]);
  }
  shape.push_back(std::min(self.sizes[rows] - down, self.sizes[columns] - across));
  steps.push_back(self.strides[rows] + self.strides[columns]);
  const std::int64_t shift = down * self.strides[rows] + across * self.strides[columns];
  Tensor out = alias(self, shape, steps, shape.back() == 0 ? 0 : shift);
  link_view(out, *this, ViewKind::Plain);
  if (Recorder rec{out, *this}) {
    rec.attach("DiagonalBackward0", [=, whole = self.sizes](const Tensor& grad, InputGrads& grads) {
      grads[0] = zeros(whole, grad.options());
      grads[0].diagonal(offset, dim1, dim2).copy_(grad);
    });
  }
  return out;
}

Tensor Tensor::diag(std::int64_t diagonal) const {
  const std::size_t rank = strided_impl("diag", *this).rank();
  ACCRUE_CHECK(rank == 1 || rank == 2, "diag: needs a vector or a matrix, not ", Describe{*this},
               ".");
  if (rank == 2) return this->diagonal(diagonal).clone();
  ACCRUE_CHECK(diagonal > INT32_MIN && diagonal < INT32_MAX, "diag: no matrix can have diagonal ",
               diagonal, ".");
  const std::int64_t side = numel() + std::max(diagonal, -diagonal);
  Tensor out = new_zeros({side, side});
  out.diagonal(diagonal).copy_(*this);
  return out;
}

Tensor Tensor::trace() const {
  ACCRUE_CHECK(strided_impl("trace", *this).rank() == 2, "trace: needs a matrix, not ",
               Describe{*this}, ".");
  return diagonal().sum();
}

Tensor Tensor::tril(std::int64_t diagonal) const {
  return accrue::where(diagonal_numbers("tril", *this) <= diagonal, *this, false);
}

Tensor Tensor::triu(std::int64_t diagonal) const {
  return accrue::where(diagonal_numbers("triu", *this) >= diagonal, *this, false);
}

}  // namespace accrue
