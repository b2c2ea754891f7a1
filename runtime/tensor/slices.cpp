#include "runtime/tensor/slices.h"

#include "kernels/families/indexing.h"
#include "runtime/tensor/launch.h"

namespace accrue::detail {
namespace {

Shape around(IntArrayRef sizes, std::size_t dim) {
  return {product(sizes.slice(0, dim)), sizes[dim], product(sizes.slice(dim + 1))};
}

/// The tensor as [before, dim, after], or undefined if its strides do not allow that.
Tensor view_around(const Tensor& tensor, std::size_t dim) {
  const TensorImpl& self = impl(tensor);
  const Shape sizes = around(self.sizes, dim);
  const std::optional<Shape> strides = view_strides(self.sizes, self.strides, sizes);
  return strides ? alias(self, sizes, *strides) : Tensor();
}

Tensor read_around(const char* op, const Tensor& tensor, std::size_t dim) {
  if (Tensor view = view_around(tensor, dim); view.defined()) return view;
  const Tensor packed = allocate(op, tensor.sizes(), tensor.dtype(), tensor.device());
  copy(op, packed, tensor);
  return view_around(packed, dim);
}

void scatter_with(const char* op, Op kernel, const Tensor& target, std::size_t dim,
                  const Tensor& index, const Tensor& values, std::optional<std::int64_t> skip) {
  const Tensor slices = read_around(op, target, dim);
  launch(op, kernel, {operand(slices)}, {operand(read_around(op, values, dim)), operand(index)},
         kernel::IndexParams{.skip = skip});
  if (!slices.is_alias_of(target)) {
    copy(op, target, alias(impl(slices), target.sizes(), contiguous_strides(target.sizes())));
  }
}

}  // namespace

void gather_rows(const char* op, const Tensor& out, const Tensor& source, std::size_t dim,
                 const Tensor& index, std::optional<std::int64_t> skip) {
  Shape sizes = around(source.sizes(), dim);
  sizes[1] = index.numel();
  launch(op, Op::Gather, {operand(alias(impl(out), sizes, contiguous_strides(sizes)))},
         {operand(read_around(op, source, dim)), operand(index)},
         kernel::IndexParams{.skip = skip});
}

void scatter_rows(const char* op, const Tensor& target, const Tensor& index, const Tensor& values) {
  scatter_with(op, Op::Scatter, target, 0, index, values, {});
}

void scatter_add_rows(const char* op, const Tensor& target, std::size_t dim, const Tensor& index,
                      const Tensor& values, std::optional<std::int64_t> skip) {
  scatter_with(op, Op::ScatterAdd, target, dim, index, values, skip);
}

}  // namespace accrue::detail
