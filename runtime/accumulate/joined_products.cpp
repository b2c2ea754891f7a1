#include "runtime/accumulate/joined_products.h"

#include "runtime/accumulate/outcome.h"
#include "runtime/tensor/matrix.h"
#include "runtime/tensor/slices.h"

namespace accrue::detail {
namespace {

constexpr std::int64_t kLeastJoinedSum = 64 << 10;  // A smaller one stays in the caches.
constexpr std::int64_t kMostJoinedRows = 256;       // More would make the product no faster.

/// The rows that can wait for `sum`. They take at most half of its bytes.
std::int64_t joined_capacity(const TensorImpl& sum, ScalarType type) {
  const auto bytes = [](std::int64_t count, ScalarType each) {
    return count * static_cast<std::int64_t>(elementSize(each));
  };
  return std::min(kMostJoinedRows,
                  bytes(sum.count, sum.dtype) / 2 / bytes(sum.sizes[0] + sum.sizes[1], type));
}

std::int64_t padded_rows(std::int64_t rows, ScalarType type) {
  const std::int64_t unit = cpu_table().chain_unit(type);
  return kernel::ceil_div(rows, unit) * unit;
}

}  // namespace

bool JoinedProducts::suits(const Contribution& contribution, const TensorImpl& sum) {
  const auto* product = contribution.as<Contribution::Product>();
  if (!product || sum.count < kLeastJoinedSum || sum.rank() != 2 || sum.dtype == kFloat64) {
    return false;
  }
  // Float32 arithmetic soon takes longer than the pass over the sum. Bfloat16's is much faster.
  const ScalarType type = contribution.dtype();
  const std::int64_t most = cpu_table().chain_unit(type) > 1 ? 128 : 32;
  const std::int64_t rows = impl(product->b).sizes[product->b_transposed ? 1 : 0];
  return rows > 0 && rows <= most && 2 * padded_rows(rows, type) <= joined_capacity(sum, type);
}

JoinedProducts* JoinedProducts::of(const Tensor& sum) {
  const TensorImpl& self = impl(sum);
  return self.has_pending ? static_cast<JoinedProducts*>(self.storage->pending()) : nullptr;
}

void JoinedProducts::add(const Tensor& sum, const Contribution& contribution) {
  TensorImpl& target = impl(sum);
  if (!target.has_pending) target.storage->set_pending(std::make_unique<JoinedProducts>());
  target.has_pending = true;
  JoinedProducts& self = *of(sum);
  const auto& product = *contribution.as<Contribution::Product>();
  const ScalarType type = contribution.dtype();
  const Tensor left = product.a_transposed ? product.a : transposed_alias(product.a);
  const Tensor right = product.b_transposed ? transposed_alias(product.b) : product.b;
  const std::int64_t rows = impl(right).sizes[0];
  const std::int64_t padded = padded_rows(rows, type);
  const std::int64_t capacity = joined_capacity(target, type);

  if (self.left_.defined() && impl(self.left_).dtype != type) self.apply(target);
  if (self.rows_ + padded > capacity) self.multiply(target);
  if (!self.left_.defined()) {
    self.right_ = allocate(kAccumulateGrad, {capacity, target.sizes[1]}, type, kCPU);
    self.left_ = allocate(kAccumulateGrad, {capacity, target.sizes[0]}, type, kCPU);
  }
  const auto append = [&](const Tensor& buffer, const Tensor& values) {
    copy(kAccumulateGrad, row_range(buffer, self.rows_, rows), values);
    if (padded > rows)
      fill(kAccumulateGrad, row_range(buffer, self.rows_ + rows, padded - rows), 0);
  };
  append(self.left_, left);
  append(self.right_, right);
  self.rows_ += padded;
}

void JoinedProducts::make_way(const Tensor& sum, const Contribution& contribution) {
  JoinedProducts* self = of(sum);
  if (!self || self->rows_ == 0) return;
  // A table that is tied to the output layer gets a few rows after each product.
  const std::int64_t height = impl(sum).sizes[0];
  const auto* rows = contribution.as<Contribution::Rows>();
  const std::int64_t skip = rows ? rows->skip.value_or(0) : 0;
  if (rows && rows->dim == 0 && impl(rows->index).count < height / 8 && skip >= 0 &&
      skip < height) {
    self->add_to_rows(sum, rows->index);
  } else {
    self->apply(impl(sum));
  }
}

void JoinedProducts::drop(const Tensor& sum) {
  if (JoinedProducts* self = of(sum)) self->release();
}

void JoinedProducts::apply(const TensorImpl& sum) {
  const std::lock_guard lock(mutex_);
  multiply(sum);
  release();
}

void JoinedProducts::multiply(const TensorImpl& sum) {
  if (rows_ == 0) return;
  gemm(kAccumulateGrad, alias(sum), {row_range(left_, 0, rows_), true},
       {row_range(right_, 0, rows_), false}, {}, {.accumulate = true, .chained = true});
  rows_ = 0;
}

/// Adds their share to these rows of the sum, and leaves zeros waiting in its place.
void JoinedProducts::add_to_rows(const Tensor& sum, const Tensor& index) {
  constexpr const char* kOp = kAccumulateGrad;
  const Tensor target = alias(impl(sum));
  const Tensor left = transposed_alias(row_range(left_, 0, rows_));
  const auto picked = [&](const Tensor& matrix) {
    const TensorImpl& from = impl(matrix);
    Tensor rows = allocate(kOp, {impl(index).count, from.sizes[1]}, from.dtype, kCPU);
    gather_rows(kOp, rows, matrix, 0, index);
    return rows;
  };
  const Tensor sums = picked(target);
  const Tensor factors = picked(left);
  gemm(kOp, sums, {factors, false}, {row_range(right_, 0, rows_), false}, {},
       {.accumulate = true, .chained = true});
  scatter_rows(kOp, target, index, sums);
  fill(kOp, factors, 0);
  scatter_rows(kOp, left, index, factors);
}

void JoinedProducts::release() {
  rows_ = 0;
  left_.reset();
  right_.reset();
}

}  // namespace accrue::detail
