// Selecting by index. Each operation and its transpose are each other's gradients.
#include <accrue/ops.h>

#include "kernels/families/indexing.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/internal.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/slices.h"

namespace accrue {

using namespace detail;

namespace {

using Skip = std::optional<std::int64_t>;

/// The indices as a list of int64, whatever their shape.
Tensor index_list(const char* op, const Tensor& index) {
  const TensorImpl& self = strided_impl(op, index);
  if (self.dtype == kInt32) return index_list(op, duplicate(op, index, kInt64));
  ACCRUE_CHECK(self.dtype == kInt64, op, ": indices must be int64 or int32, not ", Describe{index},
               ".");
  return self.rank() == 1 ? index : index.reshape({self.count});
}

/// Zeros of this shape and type, with slice i of `values` added to slice index[i].
Tensor spread(const char* op, const Tensor& values, IntArrayRef sizes, ScalarType type,
              std::size_t dim, const Tensor& index, Skip skip) {
  Tensor out = allocate(op, sizes, type, values.device());
  fill(op, out, 0);
  scatter_add_rows(op, out, dim, index, values, skip);
  if (Recorder rec{out, values}) {
    rec.attach("IndexAddBackward0", [dim, skip, saved = rec.save_constant(index)](
                                        const Tensor& grad, InputGrads& grads) {
      const Tensor list = grads.load(saved);
      Tensor slices = grad.index_select(static_cast<std::int64_t>(dim), list);
      // Only embeddings skip, and their skipped entry is a valid row.
      grads[0] = skip ? where((list == *skip).unsqueeze(1), 0, slices) : std::move(slices);
    });
  }
  return out;
}

/// The gradient of taking slices: into the leaf's own rows where the engine allows.
void spread_gradient(const char* op, InputGrads& grads, const Tensor& values, IntArrayRef sizes,
                     std::size_t dim, const Tensor& index, Skip skip) {
  if (grads.add_at_source(0, {op, Contribution::Rows{values, index, dim, skip}})) return;
  const ScalarType type = grads.wants_wider(0, values.dtype()) ? kFloat32 : values.dtype();
  grads[0] = spread(op, values, sizes, type, dim, index, skip);
}

/// For each index, how often it occurs, as a column.
Tensor frequencies(const Tensor& index, std::int64_t rows) {
  const Tensor units = ones({index.numel(), 1}, index.options().dtype(kFloat32));
  return spread("embedding", units, {rows, 1}, kFloat32, 0, index, {}).index_select(0, index);
}

}  // namespace

Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index) {
  constexpr const char* kOp = "index_select";
  const TensorImpl& self = strided_impl(kOp, x);
  const std::size_t axis = wrap_dim(kOp, dim, self.rank());
  const Tensor list = index_list(kOp, index);
  ACCRUE_CHECK(index.dim() <= 1, kOp, ": the index must be a vector, not ", Describe{index}, ".");
  if (self.rank() == 0) {
    ACCRUE_CHECK(list.numel() == 1, kOp, ": a tensor without dimensions takes one index, not ",
                 list.numel(), ".");
    return with_sizes(index_select(x.unsqueeze(0), 0, list), {});
  }
  Shape sizes = self.sizes;
  sizes[axis] = list.numel();
  Tensor out = allocate(kOp, sizes, self.dtype, self.device);
  gather_rows(kOp, out, x, axis, list);
  if (Recorder rec{out, x}) {
    Node& node = rec.attach("IndexSelectBackward0",
                            [axis, shape = self.sizes, saved = rec.save_constant(list)](
                                const Tensor& grad, InputGrads& grads) {
                              spread_gradient(kOp, grads, grad, shape, axis, grads.load(saved), {});
                            });
    state(node).reads_data = true;
  }
  return out;
}

Tensor Tensor::index_select(std::int64_t dim, const Tensor& index) const {
  return accrue::index_select(*this, dim, index);
}

Tensor embedding(const Tensor& weight, const Tensor& indices, std::int64_t padding_idx,
                 bool scale_grad_by_freq, bool sparse) {
  constexpr const char* kOp = "embedding";
  const TensorImpl& table = strided_impl(kOp, weight);
  ACCRUE_CHECK(table.rank() == 2, kOp, ": the weight must be a matrix, not ", Describe{weight},
               ".");
  const std::int64_t rows = table.sizes[0];
  const std::int64_t width = table.sizes[1];
  ACCRUE_CHECK(padding_idx < rows, kOp, ": padding_idx ", padding_idx, " is out of range [0, ",
               rows, ").");
  const Tensor list = index_list(kOp, indices);
  Shape sizes = impl(indices).sizes;
  sizes.push_back(width);
  Tensor out = allocate(kOp, sizes, table.dtype, table.device);
  gather_rows(kOp, out, weight, 0, list);
  if (Recorder rec{out, weight}) {
    const Skip skip = padding_idx >= 0 ? Skip(padding_idx) : Skip();
    Node& node = rec.attach("EmbeddingBackward0", [=, saved = rec.save_constant(list)](
                                                      const Tensor& grad, InputGrads& grads) {
      const Tensor index = grads.load(saved);
      Tensor values = grad.reshape({index.numel(), width});
      if (scale_grad_by_freq) {
        grads.note_mixed(0);
        values = (values / frequencies(index, rows)).to(grad.dtype());
      }
      if (!sparse || grads.keeps_order()) {
        spread_gradient(kOp, grads, values, {rows, width}, 0, index, skip);
        if (grads[0].defined()) grads.note_mixed(0);
        return;
      }
      // Dropping the padding rows would need their number on the host, so they stay, as
      // zeros.
      if (skip) values = where((index == *skip).unsqueeze(1), 0, values);
      grads[0] = sparse_coo_tensor(index.clone().unsqueeze(0), values, {rows, width});
    });
    state(node).reads_data = true;
  }
  return out;
}

Tensor detail::pick(const char* op, const Tensor& matrix, const Tensor& index, Skip skip) {
  Tensor out = allocate(op, index.sizes(), matrix.dtype(), matrix.device());
  launch(op, Op::Pick, {operand(out)}, {operand(matrix), operand(index)},
         kernel::IndexParams{.skip = skip});
  if (Recorder rec{out, matrix}) {
    rec.attach("PickBackward0",
               [op, skip, columns = matrix.size(1), saved = rec.save_constant(index)](
                   const Tensor& grad, InputGrads& grads) {
                 grads[0] = place(op, grad, grads.load(saved), columns, skip);
               });
  }
  return out;
}

Tensor detail::place(const char* op, const Tensor& values, const Tensor& index,
                     std::int64_t columns, Skip skip) {
  Tensor out = allocate(op, {index.numel(), columns}, values.dtype(), values.device());
  launch(op, Op::Place, {operand(out)}, {operand(values), operand(index)},
         kernel::IndexParams{.skip = skip});
  if (Recorder rec{out, values}) {
    rec.attach("PlaceBackward0",
               [op, skip, saved = rec.save_constant(index)](const Tensor& grad, InputGrads& grads) {
                 grads[0] = pick(op, grad, grads.load(saved), skip);
               });
  }
  return out;
}

}  // namespace accrue
