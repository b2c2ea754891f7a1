// Operations that rearrange, repeat or pad elements.
#pragma once

#include <accrue/tensor.h>

namespace accrue {

/// A copy with the order along each of `dims` reversed.
Tensor flip(const Tensor& x, IntArrayRef dims);
/// `pads` holds the amounts before and after the last dimension, then the one before it, and so on.
/// A negative amount cuts. `mode` is "constant", "reflect", "replicate" or "circular".
Tensor pad(const Tensor& x, IntArrayRef pads, std::string_view mode = "constant",
           std::optional<double> value = {});
Tensor constant_pad_nd(const Tensor& x, IntArrayRef pads, const Scalar& value = 0);

}  // namespace accrue
