#include "runtime/ops/sparse.h"

#include <accrue/ops.h>

#include <algorithm>

#include "runtime/core/scoped_value.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/internal.h"
#include "runtime/tensor/pointwise.h"
#include "runtime/tensor/slices.h"

namespace accrue {

using namespace detail;

namespace {

const SparseRows& checked_rows(const char* op, const Tensor& tensor) {
  ACCRUE_CHECK(tensor.is_sparse(), op, ": needs a sparse tensor, not ", Describe{tensor}, ".");
  return *impl(tensor).sparse;
}

const SparseRows& coalesced_rows_of(const char* op, const Tensor& tensor) {
  const SparseRows& rows = checked_rows(op, tensor);
  ACCRUE_CHECK(rows.coalesced, op, ": ", Describe{tensor},
               " is not coalesced. Call coalesce() first.");
  return rows;
}

Shape with_rows(IntArrayRef sizes, std::int64_t rows) {
  Shape result = to_shape(sizes);
  result[0] = rows;
  return result;
}

void check_addable(const char* op, const Tensor& a, const Tensor& b) {
  ACCRUE_CHECK(a.sizes() == b.sizes(), op, ": sparse tensors do not broadcast, and the shapes ",
               a.sizes(), " and ", b.sizes(), " differ.");
  if (a.device() != b.device()) fail_devices(op, a.device(), b.device());
}

Tensor scaled_values(const char* op, const Tensor& sparse, const Scalar& alpha) {
  const Tensor& values = impl(sparse).sparse->values;
  return alpha.toDouble() == 1 ? values : pointwise(op, Op::Mul, values, alpha);
}

/// cat({rows, more}) in the type of `rows`. The memory doubles when it grows, and is used again if
/// nobody else can see it, so that n sparse gradients are summed in linear time.
Tensor append_rows(const char* op, const Tensor& rows, const Tensor& more) {
  const TensorImpl& held = impl(rows);
  const Shape sizes = with_rows(held.sizes, held.sizes[0] + more.size(0));
  const Shape strides = contiguous_strides(sizes);
  const bool has_room = held.contiguous && held.offset() == 0 &&
                        product(sizes) * elementSize(held.dtype) <= held.storage->bytes() &&
                        sharing(rows) == Sharing::None;
  const Shape room = with_rows(sizes, std::max(sizes[0], 2 * held.sizes[0]));
  const Tensor memory = has_room ? rows : allocate(op, room, held.dtype, held.device);
  if (!has_room) copy(op, alias(impl(memory), held.sizes, strides), rows);
  copy(op, alias(impl(memory), more.sizes(), strides, held.count), more);
  return alias(impl(memory), sizes, strides);
}

}  // namespace

Tensor detail::add_sparse(const char* op, const Tensor& a, const Tensor& b, const Scalar& alpha) {
  check_addable(op, a, b);
  const ScalarType type = promote_types(a.dtype(), b.dtype());
  const ScopedValue mode(grad_mode, false);
  if (a.is_sparse() && b.is_sparse()) {
    const SparseRows& first = *impl(a).sparse;
    return make_sparse(op, a.sizes(), cat({first.indices, impl(b).sparse->indices}),
                       cat({first.values, scaled_values(op, b, alpha)}), false);
  }
  Tensor out = duplicate(op, a.is_sparse() ? b : a, type);
  if (a.is_sparse() && alpha.toDouble() != 1) out.mul_(alpha);
  add_sparse_into(op, out, a.is_sparse() ? a : b, a.is_sparse() ? Scalar(1) : alpha);
  return out;
}

void detail::add_sparse_into(const char* op, const Tensor& target, const Tensor& source,
                             const Scalar& alpha) {
  check_addable(op, target, source);
  if (SparseRows* rows = impl(target).sparse.get()) {
    *rows = {{},
             append_rows(op, rows->indices, impl(source).sparse->indices),
             append_rows(op, rows->values, scaled_values(op, source, alpha)),
             false};
    return;
  }
  Tensor values = impl(source).sparse->values;
  if (const ScalarType wide = compute_type(values.dtype()); alpha.toDouble() != 1) {
    values = map(op, Op::Mul, wide, wide, impl(values), alpha);
  }
  if (may_overlap(impl(target), impl(values))) values = duplicate(op, values, values.dtype());
  scatter_add_rows(op, target, 0, impl(source).sparse->indices, values);
}

template <class Factor>
Tensor detail::scale_sparse(const char* op, Op kernel, const Tensor& sparse, const Factor& factor) {
  if constexpr (std::is_same_v<Factor, Tensor>) {
    ACCRUE_CHECK(strided_impl(op, factor).rank() == 0 && !(grad_mode && factor.requires_grad()), op,
                 ": ", Describe{sparse},
                 " can be scaled only by a constant without dimensions, not ", Describe{factor},
                 ". Call to_dense() first.");
  }
  const SparseRows& rows = *impl(sparse).sparse;
  return make_sparse(op, sparse.sizes(), alias(impl(rows.indices)),
                     pointwise(op, kernel, rows.values, factor), rows.coalesced);
}
template Tensor detail::scale_sparse(const char*, Op, const Tensor&, const Scalar&);
template Tensor detail::scale_sparse(const char*, Op, const Tensor&, const Tensor&);

void detail::assign_rows(const char* op, const Tensor& target, const Tensor& source) {
  SparseRows rows = *impl(source).sparse;
  if (source.dtype() != target.dtype()) rows.values = duplicate(op, rows.values, target.dtype());
  *impl(target).sparse = std::move(rows);
}

void detail::clear_rows(const char* op, const Tensor& target) {
  const TensorImpl& self = impl(target);
  *self.sparse = {{},
                  allocate(op, {0}, kInt64, self.device),
                  allocate(op, with_rows(self.sizes, 0), self.dtype, self.device),
                  true};
}

Tensor sparse_coo_tensor(const Tensor& indices, const Tensor& values, IntArrayRef sizes) {
  constexpr const char* kOp = "sparse_coo_tensor";
  const TensorImpl& rows = strided_impl(kOp, indices);
  const TensorImpl& data = floating_impl(kOp, values);
  ACCRUE_CHECK(rows.dtype == kInt64 && rows.rank() == 2 && rows.sizes[0] == 1, kOp,
               ": only rows can be sparse, so the indices must be int64 [1, n], not ",
               Describe{indices}, ".");
  ACCRUE_CHECK(!sizes.empty() && values.sizes() == with_rows(sizes, rows.count), kOp, ": values ",
               values.sizes(), " are not ", rows.count, " rows of a tensor of shape ", sizes, ".");
  if (rows.device != data.device) fail_devices(kOp, rows.device, data.device);
  Tensor list = alias(rows, {rows.count}, {rows.strides[1]});
  Tensor out = make_sparse(kOp, sizes, list, alias(data), rows.count < 2);
  if (Recorder rec{out, values}) {
    rec.attach("SparseCooTensorBackward0",
               [index = rec.save_constant(list)](const Tensor& grad, InputGrads& grads) {
                 grads[0] = grad.index_select(0, grads.load(index));
               });
  }
  return out;
}

Tensor Tensor::to_dense() const {
  const TensorImpl& self = defined_impl("to_dense", *this);
  if (!self.sparse) return *this;
  Tensor out = zeros(self.sizes, options());
  scatter_add_rows("to_dense", out, 0, self.sparse->indices, self.sparse->values);
  return with_identity_gradient("ToDenseBackward0", std::move(out), *this);
}

Tensor Tensor::coalesce() const {
  constexpr const char* kOp = "coalesce";
  const SparseRows& rows = checked_rows(kOp, *this);
  if (rows.coalesced) return *this;
  const Tensor indices = rows.indices.contiguous();
  const Tensor distinct = empty_like(indices);
  const Tensor places = empty_like(indices);
  const Tensor found = empty({}, indices.options());
  launch(kOp, Op::Unique, {operand(distinct), operand(places), operand(found)}, {operand(indices)});
  const auto count = found.item<std::int64_t>();
  const Tensor sums = zeros(with_rows(sizes(), count), options());
  scatter_add_rows(kOp, sums, 0, places, rows.values);
  return with_identity_gradient(
      "CoalesceBackward0",
      make_sparse(kOp, sizes(), alias(impl(distinct), {count}, {1}), sums, true), *this);
}

bool Tensor::is_coalesced() const { return checked_rows("is_coalesced", *this).coalesced; }
std::int64_t Tensor::_nnz() const { return checked_rows("_nnz", *this).indices.numel(); }
Tensor Tensor::_indices() const {
  return checked_rows("_indices", *this).indices.detach().unsqueeze(0);
}
Tensor Tensor::_values() const { return checked_rows("_values", *this).values.detach(); }

Tensor Tensor::indices() const {
  return coalesced_rows_of("indices", *this).indices.detach().unsqueeze(0);
}

Tensor Tensor::values() const {
  Tensor out = coalesced_rows_of("values", *this).values.detach();
  impl(out).view_kind = ViewKind::Values;
  if (Recorder rec{out, *this}) {
    rec.attach("ValuesBackward0", [rows = rec.save_constant(_indices()), shape = to_shape(sizes())](
                                      const Tensor& grad, InputGrads& grads) {
      grads[0] = sparse_coo_tensor(grads.load(rows), grad, shape);
    });
  }
  return out;
}

}  // namespace accrue
