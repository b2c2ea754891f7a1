// Matrix products. All of them come down to `multiply`, whose gradients are products again.
#include <accrue/ops.h>

#include <algorithm>
#include <array>

#include "kernels/families/gemm.h"
#include "kernels/families/reductions.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/launch.h"

namespace accrue {

using namespace detail;

namespace {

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

void gemm(const char* op, const Factor& out, const Factor& a, const Factor& b, const Tensor& bias,
          bool add) {
  launch(op, Op::Gemm, {out.as_operand()}, {a.as_operand(), b.as_operand(), operand(bias)},
         kernel::GemmParams{.accumulate = add});
}

bool is_column_major(const Tensor& matrix) {
  return impl(matrix).dense && !impl(matrix).contiguous;
}

Tensor multiply(const char* op, const char* name, const Factor& a, const Factor& b,
                const Tensor& bias = {});

/// Sets gradient `i`, of an operand that was read transposed if `flipped`, from a @ b. It is given
/// the operand's layout, so that a leaf can adopt it.
void product_gradient(const char* op, InputGrads& grads, std::size_t i, bool flipped,
                      bool column_major, const Factor& a, const Factor& b) {
  const auto write = [&](const Tensor& target, bool add) {
    if (flipped) return gemm(op, {target, false}, b.t(), a.t(), {}, add);
    gemm(op, {target, false}, a, b, {}, add);
  };
  if (grads.write_at_source(i, a.tensor.dtype(), {&a.tensor, &b.tensor}, write)) return;
  const auto compute = [&](const Factor& left, const Factor& right) {
    constexpr const char* kName = "MmBackward0";
    Tensor result = flipped != column_major ? multiply(op, kName, right.t(), left.t())
                                            : multiply(op, kName, left, right);
    grads[i] = column_major ? result.transpose(-2, -1) : std::move(result);
  };
  if (!grads.wants_wider(i, a.tensor.dtype())) return compute(a, b);
  compute({widen(a.tensor), a.flipped}, {widen(b.tensor), b.flipped});
}

void bias_gradient(const char* op, InputGrads& grads, const Tensor& grad) {
  const auto write = [&](const Tensor& target, bool add) {
    const TensorImpl& sums = impl(target);
    launch(op, Op::Sum, {operand(alias(sums, {1, sums.count}, {sums.count, sums.strides[0]}))},
           {operand(grad)}, kernel::SumParams{.accumulate = add}, compute_type(sums.dtype));
  };
  if (!grads.write_at_source(2, grad.dtype(), {&grad}, write)) grads[2] = grad;
}

/// a @ b + bias. Shapes and types have been checked; only matrices have a bias, which is a row.
Tensor multiply(const char* op, const char* name, const Factor& a, const Factor& b,
                const Tensor& bias) {
  Shape sizes = to_shape(a.sizes());
  sizes.back() = b.columns();
  Tensor out = allocate(op, sizes, impl(a.tensor).dtype, impl(a.tensor).device);
  gemm(op, {out, false}, a, b, bias, false);
  if (Recorder rec{out, a.tensor, b.tensor, bias}) {
    rec.attach(name, [op, left = rec.save_if(rec.needs(1), 0), right = rec.save_if(rec.needs(0), 1),
                      flipped = std::array{a.flipped, b.flipped},
                      by_column = std::array{is_column_major(a.tensor), is_column_major(b.tensor)}](
                         const Tensor& grad, InputGrads& grads) {
      const Tensor first = grads.load(left);
      const Tensor second = grads.load(right);
      if (grads.needs(0)) {
        product_gradient(op, grads, 0, flipped[0], by_column[0], {grad, false},
                         {second, !flipped[1]});
      }
      if (grads.needs(1)) {
        product_gradient(op, grads, 1, flipped[1], by_column[1], {first, !flipped[0]},
                         {grad, false});
      }
      if (grads.needs(2)) bias_gradient(op, grads, grad);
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
  const Tensor expanded = x.sizes() == sizes ? x : x.expand(sizes);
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
