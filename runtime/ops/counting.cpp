// Operations that count elements to learn the size of their result.
#include "runtime/ops/elements.h"
#include "runtime/tensor/launch.h"

namespace accrue {

using namespace detail;

namespace {

/// A vector of coordinates for each dimension of `x`.
std::vector<Tensor> nonzero_coordinates(const char* op, const Tensor& x) {
  std::vector<Tensor> coordinates(x.dim());
  Tensor rest = nonzero_positions(op, x);
  for (std::int64_t d = x.dim() - 1; d > 0; --d) {
    // Positions are far below 2^52, so this division of integers is exact.
    const Tensor outer = ((rest.to(kFloat64) + 0.5) / x.size(d)).to(kInt64);
    coordinates[d] = rest.sub(outer, x.size(d));
    rest = outer;
  }
  if (x.dim() > 0) coordinates[0] = rest;
  return coordinates;
}

/// It is an error if the int64 vector `counts` has a negative element.
void check_not_negative(const char* op, const char* what, const Tensor& counts) {
  if (counts.numel() == 0) return;
  const auto least = counts.take(counts.lt(0).to(kUInt8).argmax()).item<std::int64_t>();
  ACCRUE_CHECK(least >= 0, op, ": ", what, " cannot be negative, but one is ", least, ".");
}

void check_output_size(std::optional<std::int64_t> given, std::int64_t total) {
  ACCRUE_CHECK(!given || given == total, "repeat_interleave: output_size is ", *given,
               ", but the repeats add up to ", total, ".");
}

}  // namespace

Tensor detail::nonzero_positions(const char* op, const Tensor& x) {
  const TensorOptions options = x.options().dtype(kInt64);
  if (x.numel() == 0) return empty({0}, options);
  const Tensor flags = x.detach().to(kBool).reshape({-1});
  const Tensor slots = flags.cumsum(0);
  // Slot 0 takes the positions of the zeros.
  const Tensor positions = empty({slots[-1].item<std::int64_t>() + 1}, options);
  scatter_elements(op, nullptr, positions, 0, slots.mul_(flags), arange(x.numel(), options), false);
  return positions.slice(0, 1).clone();
}

Tensor Tensor::nonzero() const {
  const auto rank = static_cast<std::int64_t>(strided_impl("nonzero", *this).rank());
  if (rank == 0) return empty({item<bool>() ? 1 : 0, 0}, options().dtype(kInt64));
  return stack(nonzero_coordinates("nonzero", *this)).t().detach();
}

std::vector<Tensor> where(const Tensor& condition) {
  strided_impl("where", condition);
  return nonzero_coordinates("where", at_least_1d(condition));
}

Tensor Tensor::masked_select(const Tensor& mask) const {
  constexpr const char* kOp = "masked_select";
  const TensorImpl& self = strided_impl(kOp, *this);
  ACCRUE_CHECK(strided_impl(kOp, mask).dtype == kBool, kOp, ": the mask must be bool, not ",
               Describe{mask}, ".");
  const Shape both = broadcast_sizes(kOp, self.sizes, mask.sizes());
  const Tensor positions = nonzero_positions(kOp, mask.expand(both));
  return gather_elements(kOp, "MaskedSelectBackward0", sizes() == both ? *this : expand(both), 0,
                         positions, positions.sizes());
}

Tensor Tensor::bincount(const std::optional<Tensor>& weights, std::int64_t minlength) const {
  constexpr const char* kOp = "bincount";
  const TensorImpl& self = strided_impl(kOp, *this);
  ACCRUE_CHECK(self.rank() == 1 && self.dtype != kBool && !is_floating_point(), kOp,
               ": needs a vector of integers, not ", Describe{*this}, ".");
  ACCRUE_CHECK(minlength >= 0, kOp, ": minlength is ", minlength, ". It cannot be negative.");
  const Tensor bins = to(kInt64);
  Tensor terms = number_like(kOp, bins, 1).expand(self.sizes);
  if (weights && weights->defined()) {
    ACCRUE_CHECK(sizes() == strided_impl(kOp, *weights).sizes, kOp, ": the weights have shape ",
                 weights->sizes(), ", but the input has ", self.sizes, ".");
    terms = weights->to(weights->dtype() == kFloat32 ? kFloat32 : kFloat64);
  }
  check_not_negative(kOp, "the numbers", bins);
  const std::int64_t greatest = self.count > 0 ? bins.max().item<std::int64_t>() : -1;
  ACCRUE_CHECK(greatest < INT64_MAX, kOp, ": the number ", greatest, " needs too many bins.");
  const Tensor counts =
      allocate(kOp, std::max(greatest + 1, minlength), terms.dtype(), self.device);
  fill(kOp, counts, 0);
  return scatter_elements(kOp, "ScatterAddBackward0", counts, 0, bins, terms, true);
}

Tensor repeat_interleave(const Tensor& repeats, std::optional<std::int64_t> output_size) {
  constexpr const char* kOp = "repeat_interleave";
  ACCRUE_CHECK(index_impl(kOp, repeats).rank() == 1, kOp, ": the repeats must be a vector, not ",
               Describe{repeats}, ".");
  check_not_negative(kOp, "the repeats", repeats);
  const Tensor ends = repeats.cumsum(0);
  check_not_negative(kOp, "sums of the repeats, which must fit int64,", ends);
  const std::int64_t total = ends.numel() > 0 ? ends[-1].item<std::int64_t>() : 0;
  check_output_size(output_size, total);
  ACCRUE_CHECK(total < INT64_MAX, kOp, ": ", total, " repeats are too many.");
  // The result goes up by one for each run that has ended.
  const Tensor steps = allocate(kOp, total + 1, kInt64, ends.device());
  fill(kOp, steps, 0);
  scatter_elements(kOp, nullptr, steps, 0, ends, number_like(kOp, steps, 1).expand(ends.sizes()),
                   true);
  return steps.slice(0, 0, total).cumsum(0).to(repeats.dtype());
}

Tensor Tensor::repeat_interleave(const Tensor& repeats, std::optional<std::int64_t> dim,
                                 std::optional<std::int64_t> output_size) const {
  constexpr const char* kOp = "repeat_interleave";
  strided_impl(kOp, *this);
  const Tensor x = dim ? at_least_1d(*this) : flatten();
  const std::size_t axis = wrap_dim(kOp, dim.value_or(0), impl(x).rank());
  Shape list = impl(x).sizes;
  ACCRUE_CHECK(broadcasts_to(index_impl(kOp, repeats).sizes, list[axis]), kOp,
               ": repeats of shape ", repeats.sizes(), " do not suit the ", list[axis],
               " slices of shape ", sizes(), ".");
  const Tensor sources = accrue::repeat_interleave(repeats.expand(list[axis]), output_size);
  list[axis] = sources.numel();
  return gather_elements(kOp, "IndexSelectBackward0", x, axis, along(sources, axis, list.size()),
                         list);
}

Tensor Tensor::repeat_interleave(std::int64_t repeats, std::optional<std::int64_t> dim,
                                 std::optional<std::int64_t> output_size) const {
  constexpr const char* kOp = "repeat_interleave";
  strided_impl(kOp, *this);
  ACCRUE_CHECK(repeats >= 0, kOp, ": the repeats cannot be negative, but are ", repeats, ".");
  const Tensor x = dim ? at_least_1d(*this) : flatten();
  const std::size_t axis = wrap_dim(kOp, dim.value_or(0), impl(x).rank());
  Shape copies = impl(x).sizes;
  copies.insert(axis + 1, repeats);
  check_output_size(output_size, checked_count(kOp, {copies[axis], repeats}));
  return row_major_copy(kOp, x.unsqueeze(axis + 1).expand(copies)).flatten(axis, axis + 1);
}

}  // namespace accrue
