// Matrix products. All of them come down to `multiply`, whose gradients are products again.
#include <accrue/ops.h>

#include <array>

#include "runtime/accumulate/packed_weights.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/matrix.h"

namespace accrue {

using namespace detail;

namespace {

bool is_column_major(const Tensor& matrix) {
  return impl(matrix).dense && !impl(matrix).contiguous;
}

Tensor allocate_product(const char* op, const Factor& a, const Factor& b, ScalarType type) {
  Shape sizes = to_shape(a.sizes());
  sizes.back() = b.columns();
  return allocate(op, sizes, type, impl(a.tensor).device);
}

Tensor multiply(const char* op, const char* name, const Factor& a, const Factor& b,
                const Tensor& bias = {});

/// Sets gradient `i`, of an operand that was read transposed if `flipped`, from a @ b. It is given
/// the operand's layout, so that a leaf can adopt it.
void product_gradient(const char* op, InputGrads& grads, std::size_t i, bool flipped,
                      bool column_major, const Factor& a, const Factor& b) {
  const auto product = [&](const Factor& left, const Factor& right) {
    return Contribution(
        op, Contribution::Product{left.tensor, left.flipped, right.tensor, right.flipped});
  };
  if (grads.add_at_source(i, flipped ? product(b.t(), a.t()) : product(a, b))) return;
  if (i == 1 && a.sizes().size() == 2) grads.note_mixed(i);

  constexpr const char* kName = "MmBackward0";
  const bool swapped = flipped != column_major;
  const Factor left = swapped ? b.t() : a;
  const Factor right = swapped ? a.t() : b;
  Tensor result;
  if (!grads.wants_wider(i, a.tensor.dtype())) {
    result = multiply(op, kName, left, right);
  } else if (grad_mode) {
    result = multiply(op, kName, {widen(left.tensor), left.flipped},
                      {widen(right.tensor), right.flipped});
  } else {
    result = allocate_product(op, left, right, kFloat32);
    gemm(op, result, left, right);
  }
  grads[i] = column_major ? result.transpose(-2, -1) : std::move(result);
}

/// a @ b + bias. Shapes and types have been checked; only matrices have a bias, which is a row.
Tensor multiply(const char* op, const char* name, const Factor& a, const Factor& b,
                const Tensor& bias) {
  Tensor out = allocate_product(op, a, b, impl(a.tensor).dtype);
  gemm(op, out, a, b, bias);
  if (Recorder rec{out, a.tensor, b.tensor, bias}) {
    rec.attach(name, [op, left = rec.save_if(rec.needs(1), 0), right = rec.save_if(rec.needs(0), 1),
                      flipped = std::array{a.flipped, b.flipped},
                      by_column = std::array{is_column_major(a.tensor), is_column_major(b.tensor)}](
                         const Tensor& grad, InputGrads& grads) {
      const Tensor first = grads.load(left);
      const Tensor second = grads.load(right);
      if (grads.needs(0)) {
        const Tensor weight = best_layout(impl(grad).sizes[0], {second, !flipped[1]});
        product_gradient(op, grads, 0, flipped[0], by_column[0], {grad, false},
                         {weight, !flipped[1]});
      }
      if (grads.needs(1)) {
        product_gradient(op, grads, 1, flipped[1], by_column[1], {first, !flipped[0]},
                         {grad, false});
      }
      if (grads.needs(2) && !grads.add_at_source(2, {op, Contribution::ColumnSum{grad}})) {
        grads[2] = grad;
      }
    });
  }
  return out;
}

void check_types(const char* op, const Tensor& a, const Tensor& b) {
  const TensorImpl& first = floating_impl(op, a);
  const TensorImpl& second = floating_impl(op, b);
  if (first.device != second.device) fail_devices(op, first.device, second.device);
  ACCRUE_CHECK(first.dtype == second.dtype, op, ": the types of ", Describe{a}, " and ",
               Describe{b}, " differ. Convert one with to().");
}

void check_inner(const char* op, const Tensor& a, const Tensor& b, std::int64_t inner) {
  ACCRUE_CHECK(a.size(-1) == inner, op, ": shapes ", a.sizes(), " and ", b.sizes(),
               " cannot be multiplied: the inner sizes ", a.size(-1), " and ", inner, " differ.");
}

/// Applies a matrix to the last dimension of `x`, as one product over all the others.
Tensor apply_to_rows(const char* op, const char* name, const Tensor& x, const Factor& matrix,
                     const Tensor& bias = {}) {
  if (x.dim() == 2) return multiply(op, name, {x, false}, matrix, bias);
  Shape sizes = to_shape(x.sizes());
  sizes.pop_back();
  const Tensor rows = x.reshape({product(sizes), matrix.rows()});
  sizes.push_back(matrix.columns());
  return with_sizes(multiply(op, name, {rows, false}, matrix, bias), sizes);
}

/// Drops the dimension that made a vector a matrix. It counts from the end.
Tensor without_dim(const Tensor& result, std::int64_t dim) {
  Shape sizes = impl(result).sizes;
  sizes.erase(sizes.size() + dim);
  return with_sizes(result, sizes);
}

IntArrayRef batch_sizes(const Tensor& x) { return x.sizes().slice(0, x.dim() - 2); }

Tensor as_batch(const Tensor& x, Shape sizes) {
  const Shape flat{product(sizes), x.size(-2), x.size(-1)};
  sizes.append(flat.begin() + 1, flat.end());
  // A split-invariant pass must see the first dimension, which may hold a single sample.
  const Tensor expanded = x.sizes() == sizes && !Invariance::is_on() ? x : x.expand(sizes);
  return expanded.dim() == 3 ? expanded : expanded.reshape(flat);
}

}  // namespace

Tensor mm(const Tensor& a, const Tensor& b) {
  check_types("mm", a, b);
  ACCRUE_CHECK(a.dim() == 2 && b.dim() == 2, "mm: needs two matrices, not shapes ", a.sizes(),
               " and ", b.sizes(), ". Use matmul.");
  check_inner("mm", a, b, b.size(0));
  return multiply("mm", "MmBackward0", {a, false}, {b, false});
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  constexpr const char* kOp = "matmul";
  check_types(kOp, a, b);
  ACCRUE_CHECK(a.dim() > 0 && b.dim() > 0, kOp, ": needs at least one dimension in each of shapes ",
               a.sizes(), " and ", b.sizes(), ". Use mul.");
  check_inner(kOp, a, b, b.size(b.dim() == 1 ? 0 : -2));
  if (b.dim() == 1) return without_dim(matmul(a, b.unsqueeze(1)), -1);
  if (b.dim() == 2) return apply_to_rows(kOp, "MmBackward0", a, {b, false});
  if (a.dim() == 1) return without_dim(matmul(a.unsqueeze(0), b), -2);
  Shape sizes = broadcast_sizes(kOp, batch_sizes(a), batch_sizes(b));
  const Tensor left = as_batch(a, sizes);
  const Tensor right = as_batch(b, sizes);
  sizes.push_back(a.size(-2));
  sizes.push_back(b.size(-1));
  Tensor out = multiply(kOp, "BmmBackward0", {left, false}, {right, false});
  return sizes.size() == 3 ? out : with_sizes(out, sizes);
}

Tensor linear(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias) {
  constexpr const char* kOp = "linear";
  check_types(kOp, x, weight);
  ACCRUE_CHECK(x.dim() > 0 && (weight.dim() == 1 || weight.dim() == 2), kOp,
               ": needs an input with dimensions and a weight with one or two, not shapes ",
               x.sizes(), " and ", weight.sizes(), ".");
  check_inner(kOp, x, weight, weight.size(-1));
  const auto unbiased = [&] {
    return weight.dim() == 1 ? matmul(x, weight)
                             : apply_to_rows(kOp, "MmBackward0", x, {weight, true});
  };
  if (!bias || !bias->defined()) return unbiased();
  check_types(kOp, x, *bias);
  if (weight.dim() == 2 && bias->sizes() == weight.sizes().slice(0, 1)) {
    return apply_to_rows(kOp, "AddmmBackward0", x, {weight, true}, *bias);
  }
  const Tensor out = unbiased();
  ACCRUE_CHECK(broadcasts_to(bias->sizes(), out.sizes()), kOp, ": a bias of shape ", bias->sizes(),
               " does not broadcast to the result's shape ", out.sizes(), ".");
  return out + *bias;
}

Tensor Tensor::mm(const Tensor& other) const { return accrue::mm(*this, other); }
Tensor Tensor::matmul(const Tensor& other) const { return accrue::matmul(*this, other); }

}  // namespace accrue
