// Indexing along one dimension. A tensor without dimensions counts as a vector of one element.
#include "runtime/ops/elements.h"
#include "runtime/ops/internal.h"

namespace accrue {

using namespace detail;

namespace {

/// Checks an index of gather or scatter against `x`, and returns the dimension.
std::size_t check_element_index(const char* op, const Tensor& x, std::int64_t dim,
                                const Tensor& index) {
  const std::size_t axis = wrap_dim(op, dim, strided_impl(op, x).rank());
  index_impl(op, index);
  const auto sizes_of = [](const Tensor& t) { return t.dim() == 0 ? Shape{1} : impl(t).sizes; };
  const Shape table = sizes_of(x);
  const Shape list = sizes_of(index);
  bool fits = list.size() == table.size();
  for (std::size_t d = 0; fits && d < list.size(); ++d) fits = d == axis || list[d] <= table[d];
  ACCRUE_CHECK(fits, op, ": an index of shape ", index.sizes(), " does not suit shape ", x.sizes(),
               ". It needs as many dimensions, and may be larger only in dimension ", axis, ".");
  return axis;
}

Tensor& scatter_tensor(const char* op, const Tensor& x, std::int64_t dim, const Tensor& index,
                       const Tensor& source, bool accumulate) {
  const std::size_t axis = check_element_index(op, x, dim, index);
  strided_impl(op, source);
  const Tensor entries = at_least_1d(index);
  Tensor list = at_least_1d(source);
  bool covers = list.dim() == entries.dim();
  for (std::int64_t d = 0; covers && d < entries.dim(); ++d) {
    covers = list.size(d) >= entries.size(d);
    if (list.size(d) > entries.size(d)) list = list.narrow(d, 0, entries.size(d));
  }
  ACCRUE_CHECK(covers, op, ": a source of shape ", source.sizes(),
               " does not cover the index, of shape ", index.sizes(), ".");
  return scatter_elements(op, accumulate ? "ScatterAddBackward0" : "ScatterBackward0", x, axis,
                          entries, list, accumulate);
}

Tensor& scatter_number(const char* op, const Tensor& x, std::int64_t dim, const Tensor& index,
                       const Scalar& value) {
  const Tensor source = number_like(op, x, value).expand(index_impl(op, index).sizes);
  return scatter_tensor(op, x, dim, index, source, false);
}

/// The slices of a tensor that a vector of indices names.
struct Slices {
  Slices(const char* op, const Tensor& x, std::int64_t dim, const Tensor& index)
      : axis(wrap_dim(op, dim, strided_impl(op, x).rank())), sizes(impl(x).sizes) {
    ACCRUE_CHECK(index_impl(op, index).rank() <= 1, op, ": the index must be a vector, not ",
                 Describe{index}, ".");
    if (sizes.empty()) sizes.push_back(1);
    limit = std::exchange(sizes[axis], index.numel());
    entries = along(index, axis, sizes.size());
  }

  std::size_t axis;
  Shape sizes;
  std::int64_t limit;
  Tensor entries;
};

Tensor& write_slices(const char* op, const Tensor& x, std::int64_t dim, const Tensor& index,
                     const Tensor& source, bool accumulate, const Scalar& alpha = 1) {
  const Slices slices(op, x, dim, index);
  strided_impl(op, source);
  Tensor list = at_least_1d(source);
  ACCRUE_CHECK(list.sizes() == slices.sizes, op, ": the source has shape ", source.sizes(),
               ", but ", index.numel(), " slices of shape ", x.sizes(), " along dimension ",
               slices.axis, " have shape ", slices.sizes, ".");
  if (alpha.toDouble() != 1)
    list = list.is_floating_point() ? list * alpha : list * number_like(op, list, alpha);
  return scatter_elements(op, accumulate ? "IndexAddBackward0" : "IndexCopyBackward0", x,
                          slices.axis, slices.entries, list, accumulate);
}

Tensor& fill_slices(const char* op, const Tensor& x, std::int64_t dim, const Tensor& index,
                    const Tensor& value) {
  const Slices slices(op, x, dim, index);
  ACCRUE_CHECK(strided_impl(op, value).rank() == 0, op,
               ": the value must have no dimensions, not shape ", value.sizes(), ".");
  return scatter_elements(op, "IndexFillBackward0", x, slices.axis,
                          locate(op, slices.entries, slices.entries.sizes(), slices.limit),
                          value.to(x.options()).expand(slices.sizes), false);
}

}  // namespace

Tensor Tensor::gather(std::int64_t dim, const Tensor& index, bool sparse_grad) const {
  constexpr const char* kOp = "gather";
  ACCRUE_CHECK(!sparse_grad, kOp, ": sparse_grad is not supported. Use a sparse embedding.");
  const std::size_t axis = check_element_index(kOp, *this, dim, index);
  const Tensor entries = at_least_1d(index);
  Tensor out = gather_elements(kOp, "GatherBackward0", *this, axis, entries, entries.sizes());
  return index.dim() == 0 ? with_sizes(out, {}) : out;
}

Tensor Tensor::take_along_dim(const Tensor& indices, std::optional<std::int64_t> dim) const {
  constexpr const char* kOp = "take_along_dim";
  const TensorImpl& self = strided_impl(kOp, *this);
  const TensorImpl& given = index_impl(kOp, indices);
  if (!dim) {
    return gather_elements(kOp, "GatherBackward0", *this, 0, indices.reshape({given.count}),
                           given.count);
  }
  ACCRUE_CHECK(self.rank() > 0 && given.rank() == self.rank(), kOp, ": shape ", self.sizes,
               " and the indices' shape ", given.sizes,
               " need the same number of dimensions, and at least one.");
  const std::size_t axis = wrap_dim(kOp, *dim, self.rank());
  Shape table = self.sizes;
  table[axis] = given.sizes[axis];
  const Shape list = broadcast_sizes(kOp, table, given.sizes);
  table = list;
  table[axis] = self.sizes[axis];
  return gather_elements(kOp, "GatherBackward0", sizes() == table ? *this : expand(table), axis,
                         locate(kOp, indices, given.sizes, table[axis]), list);
}

Tensor Tensor::take(const Tensor& index) const {
  constexpr const char* kOp = "take";
  const TensorImpl& self = strided_impl(kOp, *this);
  const TensorImpl& given = index_impl(kOp, index);
  const Tensor entries = locate(kOp, index, given.sizes, self.count).view({given.count});
  return with_sizes(gather_elements(kOp, "TakeBackward0", *this, 0, entries, given.count),
                    given.sizes);
}

Tensor Tensor::scatter(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return scatter_tensor("scatter", row_major_copy("scatter", *this), dim, index, source, false);
}
Tensor& Tensor::scatter_(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return scatter_tensor("scatter_", *this, dim, index, source, false);
}

Tensor Tensor::scatter(std::int64_t dim, const Tensor& index, const Scalar& value) const {
  return scatter_number("scatter", row_major_copy("scatter", *this), dim, index, value);
}
Tensor& Tensor::scatter_(std::int64_t dim, const Tensor& index, const Scalar& value) const {
  return scatter_number("scatter_", *this, dim, index, value);
}

Tensor Tensor::scatter_add(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return scatter_tensor("scatter_add", row_major_copy("scatter_add", *this), dim, index, source,
                        true);
}
Tensor& Tensor::scatter_add_(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return scatter_tensor("scatter_add_", *this, dim, index, source, true);
}

Tensor Tensor::index_add(std::int64_t dim, const Tensor& index, const Tensor& source,
                         const Scalar& alpha) const {
  return write_slices("index_add", row_major_copy("index_add", *this), dim, index, source, true,
                      alpha);
}
Tensor& Tensor::index_add_(std::int64_t dim, const Tensor& index, const Tensor& source,
                           const Scalar& alpha) const {
  return write_slices("index_add_", *this, dim, index, source, true, alpha);
}

Tensor Tensor::index_copy(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return write_slices("index_copy", row_major_copy("index_copy", *this), dim, index, source, false);
}
Tensor& Tensor::index_copy_(std::int64_t dim, const Tensor& index, const Tensor& source) const {
  return write_slices("index_copy_", *this, dim, index, source, false);
}

Tensor Tensor::index_fill(std::int64_t dim, const Tensor& index, const Scalar& value) const {
  return fill_slices("index_fill", checked_clone("index_fill", *this), dim, index,
                     number_like("index_fill", *this, value));
}
Tensor& Tensor::index_fill_(std::int64_t dim, const Tensor& index, const Scalar& value) const {
  return fill_slices("index_fill_", *this, dim, index, number_like("index_fill_", *this, value));
}

Tensor Tensor::index_fill(std::int64_t dim, const Tensor& index, const Tensor& value) const {
  return fill_slices("index_fill", checked_clone("index_fill", *this), dim, index, value);
}
Tensor& Tensor::index_fill_(std::int64_t dim, const Tensor& index, const Tensor& value) const {
  return fill_slices("index_fill_", *this, dim, index, value);
}

}  // namespace accrue
