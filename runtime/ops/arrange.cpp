// Rearranging and repeating, in terms of the views and joins.
#include <accrue/ops.h>

#include <algorithm>
#include <numeric>

#include "runtime/ops/internal.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {

using namespace detail;

namespace {

/// `dim` as a position, in a tensor that must have dimensions.
std::int64_t axis_of(const char* op, const Tensor& x, std::int64_t dim) {
  const std::size_t rank = strided_impl(op, x).rank();
  ACCRUE_CHECK(rank > 0, op, ": shape [] has no dimension ", dim, ".");
  return static_cast<std::int64_t>(wrap_dim(op, dim, rank));
}

/// A view with dimensions of size 1 in front, up to `rank`.
Tensor at_least(const char* op, Tensor x, std::size_t rank) {
  while (strided_impl(op, x).rank() < rank) x = x.unsqueeze(0);
  return x;
}

Tensor tiled(const char* op, const Tensor& x, IntArrayRef counts) {
  ACCRUE_CHECK(std::ranges::all_of(counts, [](std::int64_t count) { return count >= 0; }), op,
               ": the counts ", counts, " must not be negative.");
  const Tensor whole = at_least(op, x, counts.size());
  // Each repeated dimension gets one in front of it, which is expanded.
  Shape apart;
  Shape expanded;
  Shape joined = to_shape(whole.sizes());
  for (std::size_t d = 0, skipped = joined.size() - counts.size(); d < joined.size(); ++d) {
    const std::int64_t count = d < skipped ? 1 : counts[d - skipped];
    if (count != 1) {
      apart.push_back(1);
      expanded.push_back(count);
    }
    if (joined[d] != 1) {
      apart.push_back(joined[d]);
      expanded.push_back(joined[d]);
    }
    joined[d] = checked_count(op, {joined[d], count});
  }
  checked_count(op, expanded);
  const Tensor copies = whole.view(apart).expand(expanded);
  return with_sizes(copies.is_contiguous() ? copies.clone() : copies.contiguous(), joined);
}

}  // namespace

std::vector<Tensor> Tensor::unbind(std::int64_t dim) const {
  const std::int64_t along = axis_of("unbind", *this, dim);
  // One node for all slices, so that backward is linear in their number.
  std::vector<Tensor> slices = split(IntArrayRef(Shape(size(along), 1)), along);
  for (Tensor& each : slices) each = each.squeeze(along);
  return slices;
}

std::vector<Tensor> Tensor::split_with_sizes(IntArrayRef sizes, std::int64_t dim) const {
  return split(sizes, dim);
}

Tensor Tensor::unflatten(std::int64_t dim, IntArrayRef sizes) const {
  const std::int64_t along = axis_of("unflatten", *this, dim);
  Shape parts = to_shape(sizes);
  if (std::int64_t* open = std::find(parts.begin(), parts.end(), -1); open != parts.end()) {
    *open = 1;
    *open = size(along) / std::max<std::int64_t>(checked_count("unflatten", parts), 1);
  }
  ACCRUE_CHECK(!parts.empty() && checked_count("unflatten", parts) == size(along),
               "unflatten: sizes ", sizes, " do not make up dimension ", dim, " of ",
               Describe{*this}, ".");
  const Shape& own = impl(*this).sizes;
  Shape target(own.begin(), own.begin() + along);
  target.append(parts.begin(), parts.end());
  target.append(own.begin() + along + 1, own.end());
  return view(target);
}

Tensor Tensor::movedim(std::int64_t source, std::int64_t destination) const {
  const std::size_t rank = strided_impl("movedim", *this).rank();
  const std::size_t from = wrap_dim("movedim", source, rank);
  const std::size_t to = wrap_dim("movedim", destination, rank);
  Shape order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank > 0) {
    order.erase(from);
    order.insert(to, static_cast<std::int64_t>(from));
  }
  return permute(order);
}

Tensor Tensor::swapaxes(std::int64_t dim0, std::int64_t dim1) const {
  return transpose(dim0, dim1);
}
Tensor Tensor::broadcast_to(IntArrayRef sizes) const { return expand(sizes); }

std::vector<Tensor> broadcast_tensors(TensorList tensors) {
  constexpr const char* kOp = "broadcast_tensors";
  Shape sizes;
  for (const Tensor& each : tensors)
    sizes = broadcast_sizes(kOp, sizes, strided_impl(kOp, each).sizes);
  std::vector<Tensor> views = tensors.vec();
  for (Tensor& each : views) {
    if (each.sizes() != sizes) each = each.expand(sizes);
  }
  return views;
}

std::vector<Tensor> meshgrid(TensorList vectors, std::string_view indexing) {
  ACCRUE_CHECK(indexing == "ij" || indexing == "xy", "meshgrid: indexing is \"", indexing,
               "\". Pass \"ij\" or \"xy\".");
  ACCRUE_CHECK(!vectors.empty(), "meshgrid: the list holds no tensors.");
  std::vector<Tensor> lines;
  for (const Tensor& each : vectors) {
    ACCRUE_CHECK(strided_impl("meshgrid", each).rank() <= 1 && each.dtype() == vectors[0].dtype() &&
                     each.device() == vectors[0].device(),
                 "meshgrid: needs vectors of one type and device, not ", Describe{vectors[0]},
                 " and ", Describe{each}, ".");
    const bool swaps = indexing == "xy" && vectors.size() > 1 && lines.size() < 2;
    Shape sizes(vectors.size(), 1);
    sizes[swaps ? 1 - lines.size() : lines.size()] = each.numel();
    lines.push_back(each.view(sizes));
  }
  return broadcast_tensors(lines);
}

Tensor Tensor::rot90(std::int64_t k, IntArrayRef dims) const {
  ACCRUE_CHECK(
      dims.size() == 2 && axis_of("rot90", *this, dims[0]) != axis_of("rot90", *this, dims[1]),
      "rot90: needs two different dimensions, not ", dims, ".");
  switch (k & 3) {
    case 0: return clone();
    case 2: return flip(dims);
    default: return flip(dims[(k & 3) == 1 ? 1 : 0]).transpose_(dims[0], dims[1]);
  }
}

Tensor Tensor::roll(IntArrayRef shifts, IntArrayRef dims) const {
  strided_impl("roll", *this);
  if (dims.empty() && shifts.size() == 1) return flatten().roll(shifts, 0).view(sizes());
  ACCRUE_CHECK(!shifts.empty() && shifts.size() == dims.size(), "roll: the shifts ", shifts,
               " need one dimension each, not ", dims, ".");
  Tensor out = *this;
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const std::int64_t length = size(axis_of("roll", *this, dims[i]));
    const std::int64_t moved = length == 0 ? 0 : (shifts[i] % length + length) % length;
    const std::vector<Tensor> parts = out.split({length - moved, moved}, dims[i]);
    out = cat({parts[1], parts[0]}, dims[i]);
  }
  return out;
}

Tensor Tensor::tile(IntArrayRef counts) const { return tiled("tile", *this, counts); }

Tensor Tensor::repeat(IntArrayRef counts) const {
  ACCRUE_CHECK(counts.size() >= strided_impl("repeat", *this).rank(), "repeat: the counts ", counts,
               " are fewer than the dimensions of ", Describe{*this}, ".");
  return tiled("repeat", *this, counts);
}

Tensor one_hot(const Tensor& labels, std::int64_t num_classes) {
  ACCRUE_CHECK(strided_impl("one_hot", labels).dtype == kInt64, "one_hot: the labels are ",
               Describe{labels}, ". Convert them to int64.");
  ACCRUE_CHECK(num_classes > 0 || (num_classes == -1 && labels.numel() > 0),
               "one_hot: ", Describe{labels}, " cannot have ", num_classes,
               " classes. Pass a positive number.");
  if (num_classes == -1) num_classes = std::max<std::int64_t>(labels.max().item().toLong(), 0) + 1;
  Shape sizes = to_shape(labels.sizes());
  sizes.push_back(num_classes);
  const Tensor list = labels.flatten();
  return with_sizes(place("one_hot", ones_like(list), list, num_classes), sizes);
}

Tensor hstack(TensorList tensors) {
  std::vector<Tensor> parts;
  for (const Tensor& each : tensors) parts.push_back(at_least("hstack", each, 1));
  return cat(parts, parts.empty() || parts[0].dim() == 1 ? 0 : 1);
}

Tensor vstack(TensorList tensors) {
  std::vector<Tensor> parts;
  for (const Tensor& each : tensors) parts.push_back(at_least("vstack", each, 2));
  return cat(parts);
}

}  // namespace accrue
