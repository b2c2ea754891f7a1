// Sorting and searching. The kernel gives positions only; values and gradients come from a gather.
#include <limits>

#include "kernels/families/lines.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/elements.h"
#include "runtime/ops/internal.h"
#include "runtime/ops/lines.h"
#include "runtime/ops/reduced_dims.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

namespace {

/// The lines of a tensor along one dimension.
class SortedLines {
 public:
  SortedLines(const char* op, const Tensor& x, std::int64_t dim)
      : op_(op), x_(x), axis_(wrap_dim(op, dim, strided_impl(op, x).rank())) {}

  std::int64_t length() const { return x_.dim() == 0 ? 1 : impl(x_).sizes[axis_]; }

  /// Of the first `count` elements in sorted order.
  Tensor positions(std::int64_t count, bool descending) const {
    Shape sizes = impl(x_).sizes;
    if (!sizes.empty()) sizes[axis_] = count;
    Tensor out = allocate(op_, sizes, kInt64, x_.device());
    launch(op_, Op::ArgSort, {operand(as_lines(op_, out, axis_))},
           {operand(as_lines(op_, x_, axis_))}, kernel::SortParams{descending});
    return out;
  }

  /// Of each line's median, or of its first NaN. Lines are not empty.
  Tensor middle() const {
    const std::int64_t half = (length() - 1) / 2;
    Tensor found = positions(half + 1, false);
    if (x_.dim() == 0) return found;
    found = found.narrow(axis_, half, 1).clone();
    if (!x_.is_floating_point()) return found;
    const auto [greatest, first] = x_.detach().max(axis_, true);
    return where(greatest.isnan(), first, found);
  }

  std::tuple<Tensor, Tensor> with_values(const char* name, Tensor index) const {
    Tensor values =
        x_.dim() == 0 ? x_.clone() : gather_elements(op_, name, x_, axis_, index, index.sizes());
    return {std::move(values), std::move(index)};
  }

 private:
  const char* op_;
  const Tensor& x_;
  std::size_t axis_;
};

void check_numbers(const char* op, const Tensor& x) {
  ACCRUE_CHECK(strided_impl(op, x).dtype != kBool, op, ": ", Describe{x},
               " holds no numbers. Convert it to uint8 first.");
}

Tensor search_checked(const char* op, const Tensor& sorted, const Tensor& values, bool out_int32,
                      bool right, std::optional<std::string_view> side = {},
                      const Tensor& sorter = {}) {
  const TensorImpl& table = strided_impl(op, sorted);
  const TensorImpl& wanted = strided_impl(op, values);
  ACCRUE_CHECK(!side || side == "right" || (side == "left" && !right), op, ": side is \"", *side,
               "\". It must be \"right\", or \"left\" where `right` is false.");
  ACCRUE_CHECK(table.rank() == 1 || (table.rank() > 1 && wanted.rank() == table.rank() &&
                                     sorted.sizes().slice(0, table.rank() - 1) ==
                                         values.sizes().slice(0, table.rank() - 1)),
               op, ": the sorted tensor has shape ", table.sizes,
               ". It must be a vector, or differ from the values' shape ", wanted.sizes,
               " only in the last dimension.");
  if (table.device != wanted.device) fail_devices(op, table.device, wanted.device);
  ACCRUE_CHECK(!out_int32 || sorted.size(-1) <= INT32_MAX, op, ": int32 cannot count ",
               sorted.size(-1), " elements.");
  const ScalarType type = result_type(table, wanted);
  if (type == kBool) check_numbers(op, sorted);
  Tensor rows = sorted.detach().to(type);
  if (sorter.defined()) {
    ACCRUE_CHECK(sorted.sizes() == index_impl(op, sorter).sizes, op, ": the sorter has shape ",
                 sorter.sizes(), ", but the sorted tensor has ", table.sizes, ".");
    rows = gather_elements(op, nullptr, rows, table.rank() - 1, sorter, table.sizes);
  }
  return search_sorted(op, rows, values.detach().to(type), right || side == "right")
      .to(out_int32 ? kInt32 : kInt64);
}

/// In the type in which it is compared with `sorted`.
Tensor search_value(const char* op, const Tensor& sorted, const Scalar& value) {
  Tensor number = allocate(op, {}, result_type(strided_impl(op, sorted), value), sorted.device());
  fill(op, number, value);
  return number;
}

}  // namespace

// All values halve their ranges together, and the ranges always have one length.
Tensor detail::search_sorted(const char* op, const Tensor& sorted, const Tensor& values,
                             bool right) {
  const Tensor wanted = sorted.dim() == 1 ? values.reshape({values.numel()}) : values;
  Tensor low = zeros(wanted.sizes(), wanted.options().dtype(kInt64));
  for (std::int64_t length = sorted.size(-1) + 1; length > 1; length -= length / 2) {
    const Tensor probes = gather_elements(op, nullptr, sorted.slice(-1, length / 2 - 1),
                                          sorted.dim() - 1, low, low.sizes());
    low.add_(right ? probes <= wanted : probes < wanted, length / 2);
  }
  if (wanted.is_floating_point()) low = where(wanted.isnan(), sorted.size(-1), low).contiguous();
  return with_sizes(low, values.sizes());
}

std::tuple<Tensor, Tensor> Tensor::sort(std::int64_t dim, bool descending) const {
  const SortedLines lines("sort", *this, dim);
  return lines.with_values("SortBackward0", lines.positions(lines.length(), descending));
}

std::tuple<Tensor, Tensor> Tensor::sort(std::optional<bool> /*stable*/, std::int64_t dim,
                                        bool descending) const {
  return sort(dim, descending);
}

Tensor Tensor::argsort(std::int64_t dim, bool descending) const {
  const SortedLines lines("argsort", *this, dim);
  return lines.positions(lines.length(), descending);
}

Tensor Tensor::argsort(bool /*stable*/, std::int64_t dim, bool descending) const {
  return argsort(dim, descending);
}

std::tuple<Tensor, Tensor> Tensor::topk(std::int64_t k, std::int64_t dim, bool largest,
                                        bool /*sorted*/) const {
  check_numbers("topk", *this);
  const SortedLines lines("topk", *this, dim);
  ACCRUE_CHECK(k >= 0 && k <= lines.length(), "topk: k is ", k, ", but dimension ", dim,
               " of shape ", sizes(), " has ", lines.length(), " elements.");
  return lines.with_values("TopkBackward0", lines.positions(k, largest));
}

std::tuple<Tensor, Tensor> Tensor::median(std::int64_t dim, bool keepdim) const {
  check_numbers("median", *this);
  const SortedLines lines("median", *this, dim);
  ACCRUE_CHECK(lines.length() > 0, "median: ", Describe{*this}, " is empty along dimension ", dim,
               ".");
  const auto [values, positions] =
      lines.with_values("MedianBackward1", lines.middle().contiguous());
  if (keepdim || values.dim() == 0) return {values, positions};
  Shape rest = impl(values).sizes;
  rest.erase(wrap_dim("median", dim, rest.size()));
  return {with_sizes(values, rest), with_sizes(positions, rest)};
}

Tensor Tensor::median() const {
  check_numbers("median", *this);
  ACCRUE_CHECK(numel() > 0 || is_floating_point(), "median: ", Describe{*this},
               " has no elements.");
  Tensor out = numel() > 0 ? std::get<0>(detach().reshape({-1}).median(0))
                           : number_like("median", *this, std::numeric_limits<double>::quiet_NaN());
  if (Recorder rec{out, *this}) {
    rec.attach("MedianBackward0", [x = rec.save(0), middle = rec.save_result(),
                                   over = ReducedDims("median", sizes())](const Tensor& grad,
                                                                          InputGrads& grads) {
      grads[0] = share_among_ties("median", over, grad, grads.load(x), grads.load(middle));
    });
  }
  return out;
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool out_int32, bool right,
                    std::optional<std::string_view> side, const std::optional<Tensor>& sorter) {
  return search_checked("searchsorted", sorted, values, out_int32, right, side,
                        sorter.value_or(Tensor()));
}

Tensor searchsorted(const Tensor& sorted, const Scalar& value, bool out_int32, bool right,
                    std::optional<std::string_view> side, const std::optional<Tensor>& sorter) {
  return searchsorted(sorted, search_value("searchsorted", sorted, value), out_int32, right, side,
                      sorter);
}

Tensor bucketize(const Tensor& values, const Tensor& boundaries, bool out_int32, bool right) {
  ACCRUE_CHECK(strided_impl("bucketize", boundaries).rank() == 1,
               "bucketize: the boundaries must be a vector, not ", Describe{boundaries}, ".");
  return search_checked("bucketize", boundaries, values, out_int32, right);
}

Tensor bucketize(const Scalar& value, const Tensor& boundaries, bool out_int32, bool right) {
  return bucketize(search_value("bucketize", boundaries, value), boundaries, out_int32, right);
}

}  // namespace accrue
