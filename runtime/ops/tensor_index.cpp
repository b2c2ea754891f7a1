// Indexing as in NumPy. Integers, slices and None are applied first, and give a view. The tensors
// then become one index, which counts through all the dimensions that they cover.
#include <accrue/tensor_index.h>

#include <algorithm>
#include <string_view>

#include "runtime/graph/in_place.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/internal.h"
#include "runtime/tensor/launch.h"

namespace accrue {

using namespace detail;
using indexing::TensorIndex;

namespace {

bool is_mask(const Tensor& index) {
  return impl(index).dtype == kBool || impl(index).dtype == kUInt8;
}

/// How many dimensions a tensor of positions or a mask covers.
std::size_t span_of(const char* op, const Tensor& index) {
  const TensorImpl& self = strided_impl(op, index);
  ACCRUE_CHECK(!isFloatingType(self.dtype), op, ": indices must be integers or bools, not ",
               Describe{index}, ".");
  return is_mask(index) ? self.rank() : 1;
}

void check_index_count(const char* op, const Tensor& x, std::size_t covered) {
  ACCRUE_CHECK(covered <= impl(x).rank(), op, ": too many indices: they cover ", covered,
               " dimensions of shape ", x.sizes(), ".");
}

/// A view, and the tensors that are yet to be applied to it.
struct Selection {
  struct Term {
    Tensor index;
    std::size_t first;
    std::size_t span;
  };

  /// Returns the dimension after those that `index` covers.
  std::size_t add(const char* op, const Tensor& index, std::size_t first) {
    const std::size_t span = span_of(op, index);
    check_index_count(op, view, first + span);
    if (!index.is_cpu() && index.device() != view.device())
      fail_devices(op, view.device(), index.device());
    if (is_mask(index)) {
      ACCRUE_CHECK(index.sizes() == view.sizes().slice(first, span), op, ": a mask of shape ",
                   index.sizes(), " does not match shape ", view.sizes(), " from dimension ", first,
                   " on.");
    } else {
      index_impl(op, index);
    }
    terms.push_back({index, first, span});
    return first + span;
  }

  Tensor view;
  SmallVector<Term, 4> terms = {};
};

Selection select_by(const char* op, const Tensor& x, ArrayRef<std::optional<Tensor>> indices) {
  strided_impl(op, x);
  Selection selection{x};
  std::size_t dim = 0;
  for (const std::optional<Tensor>& each : indices) {
    dim = each && each->defined() ? selection.add(op, *each, dim) : dim + 1;
  }
  check_index_count(op, x, dim);
  ACCRUE_CHECK(!selection.terms.empty(), op, ": the list of indices holds no tensor.");
  return selection;
}

/// How many dimensions of `x` an Ellipsis among `indices` stands for.
std::size_t ellipsis_span(const char* op, const Tensor& x, ArrayRef<TensorIndex> indices) {
  ACCRUE_CHECK(!indices.empty(), op, ": the list of indices is empty.");
  const auto ellipses = std::ranges::count_if(indices, &TensorIndex::is_ellipsis);
  ACCRUE_CHECK(ellipses <= 1, op, ": the indices have ", ellipses,
               " ellipses. Only one is allowed.");
  std::size_t covered = 0;
  for (const TensorIndex& each : indices) {
    covered += each.is_tensor() ? span_of(op, each.tensor())
                                : std::size_t{each.is_integer() || each.is_slice()};
  }
  check_index_count(op, x, covered);
  return impl(x).rank() - covered;
}

Selection select_by(const char* op, const Tensor& x, ArrayRef<TensorIndex> indices) {
  strided_impl(op, x);
  const std::size_t rest = ellipsis_span(op, x, indices);
  Selection selection{x};
  Tensor& view = selection.view;
  std::size_t dim = 0;
  const auto pick_one = [&](std::int64_t position) {
    const std::int64_t size = impl(view).sizes[dim];
    ACCRUE_CHECK(position >= -size && position < size, op, ": index ", position,
                 " is out of range [", -size, ", ", size, "), in shape ", x.sizes(), ".");
    view = view.select(dim, position);
  };
  for (const TensorIndex& each : indices) {
    if (each.is_ellipsis()) {
      dim += rest;
    } else if (each.is_none()) {
      view = view.unsqueeze(dim++);
    } else if (each.is_integer()) {
      pick_one(each.integer());
    } else if (each.is_slice()) {
      const indexing::Slice& range = each.slice();
      ACCRUE_CHECK(range.step() > 0, op, ": a slice's step must be positive, not ", range.step(),
                   ". Use flip.");
      if (range.start() != 0 || range.stop() < impl(view).sizes[dim] || range.step() != 1) {
        view = view.slice(dim, range.start(), range.stop(), range.step());
      }
      ++dim;
    } else if (each.is_boolean()) {
      selection.add(op, full({}, each.boolean()), dim);
    } else if (each.tensor().dim() == 0 && !is_mask(each.tensor())) {
      pick_one(each.tensor().item<std::int64_t>());
    } else {
      dim = selection.add(op, each.tensor(), dim);
    }
  }
  return selection;
}

/// A selection in the terms of gather_elements. If the tensors cover neighbouring dimensions, their
/// shape takes the place of those in the result. Otherwise it comes first.
struct Addressed {
  Addressed(const char* op, Selection selection)
      : table(selection.view), dim(selection.terms[0].first) {
    const IntArrayRef sizes = selection.view.sizes();
    Shape shape;
    Shape order;
    bool are_apart = false;
    for (Selection::Term& term : selection.terms) {
      if (is_mask(term.index)) term.index = nonzero_positions(op, term.index);
      shape = broadcast_sizes(op, shape, term.index.sizes());
      are_apart |= term.first != dim + order.size();
      for (std::size_t d = 0; d < term.span; ++d) order.push_back(term.first + d);
    }
    for (const Selection::Term& term : selection.terms) {
      index = locate(op, term.index.to(table.device()), shape,
                     product(sizes.slice(term.first, term.span)), std::move(index));
    }
    const std::size_t span = order.size();
    if (are_apart) {
      for (std::int64_t d = 0; d < table.dim(); ++d) {
        if (std::ranges::find(order, d) == order.end()) order.push_back(d);
      }
      table = table.permute(order);
      dim = 0;
    }
    const auto around = [&](IntArrayRef middle) {
      Shape all = to_shape(table.sizes().slice(0, dim));
      all.append(middle.begin(), middle.end());
      all.append(table.sizes().begin() + dim + span, table.sizes().end());
      return all;
    };
    result = around(shape);
    list = around(index.numel());
    checked_count(op, list);
    index = along(index, dim, list.size());
  }

  Tensor table;
  std::size_t dim;
  Tensor index;
  Shape list;
  Shape result;
};

Tensor read_selection(const char* op, Selection selection) {
  const Addressed at(op, std::move(selection));
  Tensor out = gather_elements(op, "IndexBackward0", at.table, at.dim, at.index, at.list);
  return out.sizes() == at.result ? out : with_sizes(out, at.result);
}

/// `values` without the leading dimensions of size 1 that keep it from broadcasting to `sizes`.
Tensor fitted(const char* op, const Tensor& values, IntArrayRef sizes) {
  IntArrayRef own = values.sizes();
  while (own.size() > sizes.size() && own[0] == 1) own = own.slice(1);
  ACCRUE_CHECK(broadcasts_to(own, sizes), op, ": values of shape ", values.sizes(),
               " do not broadcast to the indexed shape ", sizes, ".");
  return own == values.sizes() ? values : values.view(own);
}

void write_selection(const char* op, Selection selection, const Tensor& values, bool accumulate) {
  const Tensor view = selection.view;
  strided_impl(op, values);
  writable_impl(op, view, &values);
  if (selection.terms.empty()) {
    view.copy_(fitted(op, values, view.sizes()));
    return;
  }
  // One value through one mask needs no positions, and so no wait for the device.
  if (const Selection::Term& term = selection.terms[0];
      selection.terms.size() == 1 && is_mask(term.index) && values.numel() == 1 && !accumulate) {
    Shape sizes = impl(term.index).sizes;
    while (sizes.size() < impl(view).rank() - term.first) sizes.push_back(1);
    view.copy_(where(term.index.to(view.device(), kBool).view(sizes),
                     values.to(view.options()).view({}), view));
    return;
  }
  const Addressed at(op, std::move(selection));
  Tensor list = fitted(op, values.dim() == 0 ? values.to(view.device()) : values, at.result);
  if (list.sizes() != at.result) list = list.expand(at.result);
  if (list.sizes() != at.list) list = list.reshape(at.list);
  scatter_elements(op, "IndexPutBackward0", at.table, at.dim, at.index, list, accumulate);
}

}  // namespace

Tensor Tensor::index(ArrayRef<TensorIndex> indices) const {
  Selection selection = select_by("index", *this, indices);
  if (!selection.terms.empty()) return read_selection("index", std::move(selection));
  return selection.view.is_same(*this) ? view(sizes()) : selection.view;
}

Tensor Tensor::index(std::initializer_list<TensorIndex> indices) const {
  return index(ArrayRef<TensorIndex>(indices));
}

Tensor Tensor::index(ArrayRef<std::optional<Tensor>> indices) const {
  return read_selection("index", select_by("index", *this, indices));
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Tensor& values) const {
  write_selection("index_put_", select_by("index_put_", *this, indices), values, false);
  return const_cast<Tensor&>(*this);
}

Tensor& Tensor::index_put_(ArrayRef<TensorIndex> indices, const Scalar& value) const {
  return index_put_(indices, number_like("index_put_", *this, value));
}

Tensor& Tensor::index_put_(std::initializer_list<TensorIndex> indices, const Tensor& values) const {
  return index_put_(ArrayRef<TensorIndex>(indices), values);
}

Tensor& Tensor::index_put_(std::initializer_list<TensorIndex> indices, const Scalar& value) const {
  return index_put_(ArrayRef<TensorIndex>(indices), value);
}

Tensor& Tensor::index_put_(ArrayRef<std::optional<Tensor>> indices, const Tensor& values,
                           bool accumulate) const {
  write_selection("index_put_", select_by("index_put_", *this, indices), values, accumulate);
  return const_cast<Tensor&>(*this);
}

Tensor Tensor::index_put(ArrayRef<std::optional<Tensor>> indices, const Tensor& values,
                         bool accumulate) const {
  Tensor out = checked_clone("index_put", *this);
  write_selection("index_put", select_by("index_put", out, indices), values, accumulate);
  return out;
}

namespace indexing {

Slice::Slice(std::optional<std::int64_t> start_index, std::optional<std::int64_t> stop_index,
             std::optional<std::int64_t> step_index)
    : step_(step_index.value_or(1)),
      start_(start_index.value_or(step_ < 0 ? INDEX_MAX : 0)),
      stop_(stop_index.value_or(step_ < 0 ? INDEX_MIN : INDEX_MAX)) {
  ACCRUE_CHECK(step_ != 0, "Slice: the step cannot be zero.");
}

TensorIndex::TensorIndex(const char* text) : TensorIndex(Ellipsis) {
  ACCRUE_CHECK(text && std::string_view(text) == "...",
               "TensorIndex: the only text that is an index is \"...\", not \"", text ? text : "",
               "\".");
}

std::ostream& operator<<(std::ostream& out, const Slice& slice) {
  return out << slice.start() << ':' << slice.stop() << ':' << slice.step();
}

std::ostream& operator<<(std::ostream& out, const TensorIndex& index) {
  if (index.is_integer()) return out << index.integer();
  if (index.is_slice()) return out << index.slice();
  if (index.is_tensor()) return out << index.tensor();
  if (index.is_boolean()) return out << (index.boolean() ? "true" : "false");
  return out << (index.is_none() ? "None" : "...");
}

std::ostream& operator<<(std::ostream& out, const std::vector<TensorIndex>& indices) {
  out << '(';
  for (const TensorIndex& each : indices) out << (&each == indices.data() ? "" : ", ") << each;
  return out << ')';
}

}  // namespace indexing
}  // namespace accrue
