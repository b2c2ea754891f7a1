// Padding, and the reversal that reflects.
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/graph/recorder.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/slices.h"

namespace accrue {

using namespace detail;

namespace {

/// The sizes of the result.
Shape padded_sizes(const char* op, const Tensor& x, IntArrayRef pads) {
  Shape sizes = strided_impl(op, x).sizes;
  ACCRUE_CHECK(pads.size() % 2 == 0 && pads.size() / 2 <= sizes.size(), op, ": the amounts ", pads,
               " must be pairs, at most one for each dimension of ", Describe{x}, ".");
  for (std::size_t i = 0; i < pads.size(); i += 2) {
    std::int64_t& size = sizes[sizes.size() - 1 - i / 2];
    const auto cut = [&](std::size_t side) { return std::min<std::int64_t>(pads[i + side], 0); };
    ACCRUE_CHECK(size + cut(0) >= 0 && size + cut(0) + cut(1) >= 0 &&
                     !__builtin_add_overflow(size, pads[i], &size) &&
                     !__builtin_add_overflow(size, pads[i + 1], &size),
                 op, ": the amounts ", pads, " do not fit ", Describe{x}, ".");
  }
  return sizes;
}

/// `x` without the part that each amount, times `sign`, cuts off.
Tensor cut(Tensor x, IntArrayRef pads, std::int64_t sign) {
  for (std::size_t i = 0; i < pads.size(); i += 2) {
    const auto dim = -1 - static_cast<std::int64_t>(i / 2);
    const std::int64_t before = std::max<std::int64_t>(-sign * pads[i], 0);
    const std::int64_t after = std::max<std::int64_t>(-sign * pads[i + 1], 0);
    if (before + after > 0) x = x.slice(dim, before, x.size(dim) - after);
  }
  return x;
}

/// The `count` elements that go before `x` along `dim`, or after it.
Tensor border(std::string_view mode, const Tensor& x, std::int64_t dim, std::int64_t count,
              bool is_before) {
  const std::int64_t size = x.size(dim);
  const std::int64_t most = mode == "reflect" ? size - 1 : size;
  ACCRUE_CHECK(size > 0 && (mode == "replicate" || count <= most), "pad: mode \"", mode,
               "\" cannot add ", count, " elements to dimension ", dim, " of ", Describe{x}, ".");
  if (mode == "circular") return x.narrow(dim, is_before ? size - count : 0, count);
  if (mode == "reflect") return flip(x.narrow(dim, is_before ? 1 : size - 1 - count, count), dim);
  Shape sizes = to_shape(x.sizes());
  sizes[dim] = count;
  return x.narrow(dim, is_before ? 0 : size - 1, 1).expand(sizes);
}

}  // namespace

Tensor Tensor::flip(IntArrayRef dims) const {
  const Tensor& x = *this;
  const TensorImpl& self = strided_impl("flip", x);
  Tensor out = x;
  std::uint32_t seen = 0;
  for (const std::int64_t dim : dims) {
    const std::size_t along = wrap_dim("flip", dim, self.rank());
    ACCRUE_CHECK(!(seen >> along & 1), "flip: ", dims, " lists dimension ", along, " twice.");
    seen |= 1U << along;
    if (self.count <= 1) continue;
    const Tensor source = std::exchange(out, allocate("flip", self.sizes, self.dtype, self.device));
    gather_rows("flip", out, source, along, arange(self.sizes[along] - 1, -1, -1, self.device));
  }
  if (out.is_same(x)) out = duplicate("flip", x, self.dtype);
  if (Recorder rec{out, x}) {
    rec.attach("FlipBackward0", [list = to_shape(dims)](const Tensor& grad, InputGrads& grads) {
      grads[0] = grad.flip(list);
    });
  }
  return out;
}

Tensor constant_pad_nd(const Tensor& x, IntArrayRef pads, const Scalar& value) {
  const Shape sizes = padded_sizes("pad", x, pads);
  Tensor out = allocate("pad", sizes, x.dtype(), x.device());
  fill("pad", out, value);
  copy("pad", cut(out, pads, -1), cut(x.detach(), pads, 1));
  if (Recorder rec{out, x}) {
    Shape inverse = to_shape(pads);
    for (std::int64_t& each : inverse) each = -each;
    rec.attach("ConstantPadNdBackward0", [inverse](const Tensor& grad, InputGrads& grads) {
      grads[0] = constant_pad_nd(grad, inverse);
    });
  }
  return out;
}

Tensor pad(const Tensor& x, IntArrayRef pads, std::string_view mode, std::optional<double> value) {
  if (mode == "constant") return constant_pad_nd(x, pads, value.value_or(0));
  ACCRUE_CHECK(mode == "reflect" || mode == "replicate" || mode == "circular",
               "pad: the mode is \"", mode,
               "\". Pass \"constant\", \"reflect\", \"replicate\" or \"circular\".");
  ACCRUE_CHECK(value.value_or(0) == 0, "pad: mode \"", mode, "\" takes no value, but got ", *value,
               ".");
  padded_sizes("pad", x, pads);
  // A circle closes over what is left after cutting. The other modes look at all of `x`.
  const bool cuts_first = mode == "circular";
  Tensor out = cuts_first ? cut(x, pads, 1) : x;
  for (std::size_t i = 0; i < pads.size(); i += 2) {
    const std::int64_t dim = x.dim() - 1 - static_cast<std::int64_t>(i / 2);
    out =
        cat({border(mode, out, dim, std::max<std::int64_t>(pads[i], 0), true),
             cuts_first ? out : cut(out.transpose(dim, -1), pads.slice(i, 2), 1).transpose(dim, -1),
             border(mode, out, dim, std::max<std::int64_t>(pads[i + 1], 0), false)},
            dim);
  }
  return pads.empty() ? x.clone() : out;
}

}  // namespace accrue
