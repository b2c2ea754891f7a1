// cat and stack.
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/graph/recorder.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/promotion.h"

namespace accrue {

using namespace detail;

namespace {

/// Checks that the tensors can be joined at all, and returns the type of the result.
ScalarType joined_type(const char* op, TensorList tensors) {
  ACCRUE_CHECK(!tensors.empty(), op, ": the list holds no tensors.");
  ScalarType type = kBool;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const TensorImpl& each = strided_impl(op, tensors[i]);
    ACCRUE_CHECK(each.device == impl(tensors[0]).device, op, ": tensor ", i, " is on ", each.device,
                 ", but tensor 0 is on ", impl(tensors[0]).device, ".");
    type = promote_types(type, each.dtype);
  }
  return type;
}

/// A tensor of shape [0] joins tensors of any shape, so that a loop can start from one.
bool is_placeholder(const Tensor& x) { return impl(x).rank() == 1 && impl(x).count == 0; }

bool same_except_at(IntArrayRef a, IntArrayRef b, std::size_t dim) {
  return a.size() == b.size() && a.slice(0, dim) == b.slice(0, dim) &&
         a.slice(dim + 1) == b.slice(dim + 1);
}

/// Each tensor's size along the joined dimension, or this.
constexpr std::int64_t kPlaceholder = -1;

}  // namespace

Tensor cat(TensorList tensors, std::int64_t dim) {
  const ScalarType type = joined_type("cat", tensors);
  const Tensor* model = std::find_if_not(tensors.begin(), tensors.end(), is_placeholder);
  const bool all_placeholders = model == tensors.end();
  const TensorImpl& like = impl(all_placeholders ? tensors[0] : *model);
  const std::size_t along = all_placeholders ? 0 : wrap_dim("cat", dim, like.rank());

  Shape lengths;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    if (is_placeholder(tensors[i])) {
      lengths.push_back(kPlaceholder);
      continue;
    }
    const Shape& sizes = impl(tensors[i]).sizes;
    ACCRUE_CHECK(!sizes.empty(), "cat: tensor ", i, " has no dimensions. Use stack.");
    ACCRUE_CHECK(same_except_at(like.sizes, sizes, along), "cat: tensor ", i, " is ", sizes,
                 " and tensor ", model - tensors.begin(), " is ", like.sizes,
                 ". They may differ only in dimension ", along, ".");
    ACCRUE_CHECK(!__builtin_add_overflow(total, sizes[along], &total), "cat: adding tensor ", i,
                 ", which is ", sizes, ", overflows the size of dimension ", along, ".");
    lengths.push_back(sizes[along]);
  }

  Shape sizes = like.sizes;
  sizes[along] = total;
  Tensor out = allocate("cat", sizes, type, like.device);
  const TensorImpl& whole = impl(out);
  std::int64_t shift = 0;
  for (const Tensor& each : tensors) {
    const TensorImpl& part = impl(each);
    if (part.count == 0) continue;
    copy("cat", alias(whole, part.sizes, whole.strides, shift), each);
    shift += part.sizes[along] * whole.strides[along];
  }

  if (Recorder rec{out, tensors}) {
    rec.attach("CatBackward0",
               [lengths = std::move(lengths), at = static_cast<std::int64_t>(along)](
                   const Tensor& grad, InputGrads& grads) {
                 std::int64_t start = 0;
                 for (std::size_t i = 0; i < lengths.size(); ++i) {
                   if (lengths[i] == kPlaceholder) {
                     if (grads.needs(i)) grads[i] = zeros({0}, grad.options());
                     continue;
                   }
                   if (grads.needs(i)) grads[i] = grad.narrow(at, start, lengths[i]);
                   start += lengths[i];
                 }
               });
  }
  return out;
}

Tensor stack(TensorList tensors, std::int64_t dim) {
  const ScalarType type = joined_type("stack", tensors);
  const TensorImpl& like = impl(tensors[0]);
  const std::size_t along = wrap_dim("stack", dim, like.rank() + 1);
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    ACCRUE_CHECK(tensors[i].sizes() == like.sizes, "stack: tensor ", i, " is ", tensors[i].sizes(),
                 " and tensor 0 is ", like.sizes, ". They must have the same sizes.");
  }

  Shape sizes = like.sizes;
  sizes.insert(along, static_cast<std::int64_t>(tensors.size()));
  Tensor out = allocate("stack", sizes, type, like.device);
  Shape strides = impl(out).strides;
  const std::int64_t step = strides[along];
  strides.erase(along);
  for (std::size_t i = 0; i < tensors.size() && like.count > 0; ++i) {
    const std::int64_t shift = static_cast<std::int64_t>(i) * step;
    copy("stack", alias(impl(out), like.sizes, strides, shift), tensors[i]);
  }

  if (Recorder rec{out, tensors}) {
    rec.attach("StackBackward0",
               [at = static_cast<std::int64_t>(along)](const Tensor& grad, InputGrads& grads) {
                 for (std::int64_t i = 0; i < grad.size(at); ++i) {
                   if (grads.needs(i)) grads[i] = grad.select(at, i);
                 }
               });
  }
  return out;
}

}  // namespace accrue
