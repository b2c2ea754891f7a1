// Operations whose result shares its operand's memory.
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/graph/recorder.h"
#include "runtime/graph/view.h"
#include "runtime/ops/internal.h"

namespace accrue {

using namespace detail;

namespace {

constexpr std::int64_t kMostEmptyChunks = 1 << 20;

Tensor make_view(const Tensor& source, IntArrayRef sizes, IntArrayRef strides,
                 std::int64_t shift = 0, ViewKind kind = ViewKind::Plain) {
  Tensor view = alias(impl(source), sizes, strides, shift);
  link_view(view, source, kind);
  return view;
}

/// Records that `out` has the elements of `source` in the same order.
Tensor record_regrouping(const char* name, Tensor out, const Tensor& source) {
  if (Recorder rec{out, source}) {
    Node& node =
        rec.attach(name, [shape = impl(source).sizes](const Tensor& grad, InputGrads& grads) {
          grads[0] = grad.reshape(shape);
        });
    state(node).regroups = true;
  }
  return out;
}

Tensor regroup(const char* name, const Tensor& source, IntArrayRef sizes, IntArrayRef strides) {
  return record_regrouping(name, make_view(source, sizes, strides), source);
}

/// `sizes`, with its one -1, if any, worked out.
Shape infer_sizes(const char* op, const TensorImpl& self, IntArrayRef sizes) {
  Shape result = to_shape(sizes);
  std::int64_t* open = std::find(result.begin(), result.end(), -1);
  if (open != result.end()) {
    ACCRUE_CHECK(std::count(open, result.end(), -1) == 1, op, ": shape ", sizes,
                 " has more than one -1.");
    *open = 1;
    const std::int64_t known = checked_count(op, result);
    ACCRUE_CHECK(known > 0 || self.count > 0, op, ": the -1 in shape ", sizes,
                 " could be any size, since there are no elements.");
    if (known > 0) *open = self.count / known;
  }
  ACCRUE_CHECK(checked_count(op, result) == self.count, op, ": shape ", sizes,
               " does not hold the ", self.count, " elements of shape ", self.sizes, ".");
  return result;
}

std::size_t existing_dim(const char* op, const TensorImpl& self, std::int64_t dim) {
  ACCRUE_CHECK(self.rank() > 0, op, ": shape [] has no dimension ", dim, ".");
  return wrap_dim(op, dim, self.rank());
}

Tensor range_view(const Tensor& source, std::size_t dim, std::int64_t start, std::int64_t length,
                  std::int64_t step, ViewKind kind) {
  const TensorImpl& self = impl(source);
  Shape sizes = self.sizes;
  Shape strides = self.strides;
  sizes[dim] = length;
  // A step beyond the end is never taken, and might overflow.
  if (step <= self.sizes[dim]) strides[dim] *= step;
  return make_view(source, sizes, strides, start * self.strides[dim], kind);
}

/// Records a view of some of the elements, which `retake` takes again from any tensor.
template <class Retake>
Tensor record_part(const char* name, Tensor out, const Tensor& source, Retake retake) {
  if (Recorder rec{out, source}) {
    rec.attach(name, [retake, shape = impl(source).sizes](const Tensor& grad, InputGrads& grads) {
      grads[0] = zeros(shape, grad.options());
      retake(grads[0]).copy_(grad);
    });
  }
  return out;
}

Tensor swap_dims(const char* op, const char* name, const Tensor& source, std::int64_t dim0,
                 std::int64_t dim1) {
  const TensorImpl& self = strided_impl(op, source);
  const std::size_t a = wrap_dim(op, dim0, self.rank());
  const std::size_t b = wrap_dim(op, dim1, self.rank());
  Shape sizes = self.sizes;
  Shape strides = self.strides;
  if (a != b) {
    std::swap(sizes[a], sizes[b]);
    std::swap(strides[a], strides[b]);
  }
  Tensor out = make_view(source, sizes, strides);
  if (Recorder rec{out, source}) {
    Node& node = rec.attach(name, [dim0, dim1](const Tensor& grad, InputGrads& grads) {
      grads[0] = grad.transpose(dim0, dim1);
    });
    state(node).transposes = a != b && self.rank() == 2;
  }
  return out;
}

/// Drops the dimensions of size 1 that `chosen` accepts.
template <class Chosen>
Tensor drop_unit_dims(const char* name, const Tensor& source, Chosen chosen) {
  const TensorImpl& self = impl(source);
  Shape sizes;
  Shape strides;
  for (std::size_t d = 0; d < self.rank(); ++d) {
    if (self.sizes[d] == 1 && chosen(d)) continue;
    sizes.push_back(self.sizes[d]);
    strides.push_back(self.strides[d]);
  }
  return regroup(name, source, sizes, strides);
}

/// The pieces joined along `dim`, if they already lie so in one contiguous tensor.
Tensor as_one_tensor(std::span<const Tensor> pieces, std::int64_t dim) {
  const TensorImpl& first = impl(pieces[0]);
  const std::size_t along = wrap_dim("split", dim, first.rank());
  Shape sizes = first.sizes;
  sizes[along] = 0;
  for (const Tensor& piece : pieces) sizes[along] += impl(piece).sizes[along];
  const Shape strides = contiguous_strides(sizes);
  std::int64_t shift = 0;
  for (const Tensor& piece : pieces) {
    const TensorImpl& each = impl(piece);
    if (each.sparse || each.count == 0 || each.storage != first.storage ||
        each.dtype != first.dtype || each.offset() != first.offset() + shift ||
        !same_layout(each.sizes, each.strides, strides)) {
      return {};
    }
    shift += each.sizes[along] * strides[along];
  }
  return alias(first, sizes, strides);
}

}  // namespace

Tensor detail::with_sizes(const Tensor& fresh, IntArrayRef sizes) {
  return record_regrouping("UnsafeViewBackward0",
                           alias(impl(fresh), sizes, contiguous_strides(sizes)), fresh);
}

Tensor Tensor::view(IntArrayRef sizes) const {
  const TensorImpl& self = strided_impl("view", *this);
  const Shape target = infer_sizes("view", self, sizes);
  const std::optional<Shape> steps = view_strides(self.sizes, self.strides, target);
  ACCRUE_CHECK(steps, "view: shape ", self.sizes, " with strides ", self.strides,
               " cannot be seen as ", target, " without a copy. Use reshape.");
  return regroup("ViewBackward0", *this, target, *steps);
}

Tensor Tensor::reshape(IntArrayRef sizes) const {
  const TensorImpl& self = strided_impl("reshape", *this);
  const Shape target = infer_sizes("reshape", self, sizes);
  const std::optional<Shape> steps = view_strides(self.sizes, self.strides, target);
  return steps ? regroup("ViewBackward0", *this, target, *steps) : with_sizes(contiguous(), target);
}

Tensor Tensor::flatten(std::int64_t start_dim, std::int64_t end_dim) const {
  const TensorImpl& self = strided_impl("flatten", *this);
  const std::size_t first = wrap_dim("flatten", start_dim, self.rank());
  const std::size_t last = wrap_dim("flatten", end_dim, self.rank());
  ACCRUE_CHECK(first <= last, "flatten: start_dim ", start_dim, " comes after end_dim ", end_dim,
               ".");
  if (self.rank() == 0) return reshape({1});
  if (first == last) return *this;
  Shape target(self.sizes.begin(), self.sizes.begin() + first);
  target.push_back(product(sizes().slice(first, last - first + 1)));
  target.append(self.sizes.begin() + last + 1, self.sizes.end());
  return reshape(target);
}

Tensor Tensor::squeeze() const {
  strided_impl("squeeze", *this);
  return drop_unit_dims("SqueezeBackward0", *this, [](std::size_t) { return true; });
}

Tensor Tensor::squeeze(std::int64_t dim) const {
  const std::size_t axis = wrap_dim("squeeze", dim, strided_impl("squeeze", *this).rank());
  return drop_unit_dims("SqueezeBackward1", *this, [&](std::size_t d) { return d == axis; });
}

Tensor Tensor::squeeze(IntArrayRef dims) const {
  const std::size_t rank = strided_impl("squeeze", *this).rank();
  std::uint32_t chosen = 0;
  for (const std::int64_t dim : dims) {
    const std::uint32_t bit = 1U << wrap_dim("squeeze", dim, rank);
    ACCRUE_CHECK(!(chosen & bit), "squeeze: ", dims, " lists dimension ", dim, " twice.");
    chosen |= bit;
  }
  return drop_unit_dims("SqueezeBackward2", *this, [&](std::size_t d) { return chosen >> d & 1; });
}

Tensor Tensor::operator[](const Tensor& index) const {
  const TensorImpl& place = strided_impl("operator[]", index);
  ACCRUE_CHECK(place.rank() == 0 && place.dtype != kBool && !isFloatingType(place.dtype),
               "operator[]: the index must be one integer without dimensions, not ",
               Describe{index}, ". Use index_select.");
  return select(0, index.item<std::int64_t>());
}

Tensor Tensor::unsqueeze(std::int64_t dim) const {
  const TensorImpl& self = strided_impl("unsqueeze", *this);
  const std::size_t axis = wrap_dim("unsqueeze", dim, self.rank() + 1);
  Shape shape = self.sizes;
  Shape steps = self.strides;
  shape.insert(axis, 1);
  steps.insert(axis, axis < self.rank() ? self.sizes[axis] * self.strides[axis] : 1);
  checked_count("unsqueeze", shape);
  return regroup("UnsqueezeBackward0", *this, shape, steps);
}

Tensor Tensor::transpose(std::int64_t dim0, std::int64_t dim1) const {
  return swap_dims("transpose", "TransposeBackward0", *this, dim0, dim1);
}

Tensor Tensor::t() const {
  ACCRUE_CHECK(strided_impl("t", *this).rank() <= 2, "t: shape ", sizes(),
               " has more than two dimensions. Use transpose.");
  return swap_dims("t", "TBackward0", *this, 0, -1);
}

Tensor Tensor::permute(IntArrayRef dims) const {
  const TensorImpl& self = strided_impl("permute", *this);
  ACCRUE_CHECK(dims.size() == self.rank(), "permute: ", dims,
               " does not list every dimension of shape ", self.sizes, ".");
  Shape shape;
  Shape steps;
  Shape inverse(self.rank(), -1);
  for (const std::int64_t dim : dims) {
    const std::size_t d = wrap_dim("permute", dim, self.rank());
    ACCRUE_CHECK(inverse[d] < 0, "permute: ", dims, " lists dimension ", d, " twice.");
    inverse[d] = static_cast<std::int64_t>(shape.size());
    shape.push_back(self.sizes[d]);
    steps.push_back(self.strides[d]);
  }
  Tensor out = make_view(*this, shape, steps);
  if (Recorder rec{out, *this}) {
    Node& node = rec.attach("PermuteBackward0", [inverse](const Tensor& grad, InputGrads& grads) {
      grads[0] = grad.permute(inverse);
    });
    state(node).transposes = self.rank() == 2 && inverse[0] == 1;
  }
  return out;
}

Tensor Tensor::expand(IntArrayRef sizes) const {
  const TensorImpl& self = strided_impl("expand", *this);
  Shape shape = to_shape(sizes);
  Shape steps(shape.size());
  for (std::size_t back = 1; back <= std::min(self.rank(), shape.size()); ++back) {
    const std::size_t from = self.rank() - back;
    const std::size_t to = shape.size() - back;
    if (shape[to] == -1) shape[to] = self.sizes[from];
    if (shape[to] == self.sizes[from]) steps[to] = self.strides[from];
  }
  ACCRUE_CHECK(broadcasts_to(self.sizes, shape), "expand: shape ", self.sizes,
               " cannot be expanded to ", sizes, ": only dimensions of size 1 can grow.");
  checked_count("expand", shape);
  Tensor out = make_view(*this, shape, steps);
  if (Recorder rec{out, *this}) {
    Node& node = rec.attach("ExpandBackward0",
                            [original = self.sizes](const Tensor& grad, InputGrads& grads) {
                              grads[0] = grads.keeps_order() ? grad : grad.sum_to_size(original);
                            });
    state(node).reads_data = state(node).combines = true;
  }
  return out;
}

Tensor Tensor::slice(std::int64_t dim, std::optional<std::int64_t> start,
                     std::optional<std::int64_t> end, std::int64_t step) const {
  const TensorImpl& self = strided_impl("slice", *this);
  const std::size_t axis = existing_dim("slice", self, dim);
  ACCRUE_CHECK(step > 0, "slice: the step must be positive, not ", step, ".");
  const std::int64_t extent = self.sizes[axis];
  const auto place = [&](std::int64_t i) {
    return std::clamp<std::int64_t>(i < 0 ? i + extent : i, 0, extent);
  };
  const std::int64_t first = place(start.value_or(0));
  const std::int64_t last = place(end.value_or(extent));
  const std::int64_t length = last > first ? (last - first - 1) / step + 1 : 0;
  return record_part("SliceBackward0",
                     range_view(*this, axis, first, length, step, ViewKind::Plain), *this,
                     [=](const Tensor& x) { return x.slice(dim, first, last, step); });
}

Tensor Tensor::narrow(std::int64_t dim, std::int64_t start, std::int64_t length) const {
  const TensorImpl& self = strided_impl("narrow", *this);
  const std::int64_t extent = self.sizes[existing_dim("narrow", self, dim)];
  const std::int64_t first = start < 0 ? start + extent : start;
  ACCRUE_CHECK(first >= 0 && length >= 0 && length <= extent - first, "narrow: start ", start,
               " and length ", length, " do not fit dimension ", dim, " of shape ", self.sizes,
               ".");
  return slice(dim, first, first + length);
}

Tensor Tensor::select(std::int64_t dim, std::int64_t index) const {
  const TensorImpl& self = strided_impl("select", *this);
  const std::size_t axis = existing_dim("select", self, dim);
  const std::int64_t extent = self.sizes[axis];
  ACCRUE_CHECK(index >= -extent && index < extent, "select: index ", index,
               " is out of range for dimension ", dim, " of shape ", self.sizes, ".");
  Shape shape = self.sizes;
  Shape steps = self.strides;
  shape.erase(axis);
  steps.erase(axis);
  const std::int64_t shift = (index < 0 ? index + extent : index) * self.strides[axis];
  return record_part("SelectBackward0", make_view(*this, shape, steps, shift), *this,
                     [=](const Tensor& x) { return x.select(dim, index); });
}

std::vector<Tensor> Tensor::split(IntArrayRef sizes, std::int64_t dim) const {
  const TensorImpl& self = strided_impl("split", *this);
  const std::size_t axis = existing_dim("split", self, dim);
  std::vector<Tensor> parts;
  std::int64_t start = 0;
  for (const std::int64_t length : sizes) {
    if (length < 0 || length > self.sizes[axis] - start) break;
    parts.push_back(range_view(*this, axis, start, length, 1, ViewKind::Split));
    start += length;
  }
  ACCRUE_CHECK(parts.size() == sizes.size() && start == self.sizes[axis], "split: sizes ", sizes,
               " do not divide up dimension ", dim, " of shape ", self.sizes, ".");
  if (parts.empty()) return parts;
  if (Recorder rec{parts[0], *this}) {
    rec.attach_all(parts, "SplitBackward0", [dim](std::span<Tensor> pieces, InputGrads& grads) {
      for (std::size_t i = 0; i < pieces.size(); ++i) {
        if (!pieces[i].defined()) pieces[i] = zero_gradient(state(grads.node()).inputs[i]);
      }
      if (!grad_mode) grads[0] = as_one_tensor(pieces, dim);
      if (!grads[0].defined()) grads[0] = cat({pieces.data(), pieces.size()}, dim);
    });
  }
  return parts;
}

std::vector<Tensor> Tensor::split(std::int64_t size, std::int64_t dim) const {
  const TensorImpl& self = strided_impl("split", *this);
  const std::int64_t extent = self.sizes[existing_dim("split", self, dim)];
  ACCRUE_CHECK(size > 0 || (size == 0 && extent == 0), "split: the size must be positive, not ",
               size, ".");
  Shape lengths;
  std::int64_t left = extent;
  do {
    left -= lengths.emplace_back(std::min(size, left));
  } while (left > 0);
  return split(IntArrayRef(lengths), dim);
}

std::vector<Tensor> Tensor::chunk(std::int64_t chunks, std::int64_t dim) const {
  const TensorImpl& self = strided_impl("chunk", *this);
  const std::int64_t extent = self.sizes[existing_dim("chunk", self, dim)];
  ACCRUE_CHECK(chunks > 0, "chunk: the number of chunks must be positive, not ", chunks, ".");
  ACCRUE_CHECK(extent > 0 || chunks <= kMostEmptyChunks, "chunk: an empty dimension would give ",
               chunks, " tensors. The most allowed is ", kMostEmptyChunks, ".");
  if (extent == 0) return split(IntArrayRef(Shape(chunks)), dim);
  return split((extent - 1) / chunks + 1, dim);
}

}  // namespace accrue
