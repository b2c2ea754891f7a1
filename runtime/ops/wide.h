// For formulas of several steps, which must not round to half precision between them.
#pragma once

#include <accrue/ops.h>

#include "runtime/tensor/launch.h"

namespace accrue::detail {

/// A floating tensor in the type of its arithmetic, with its history.
inline Tensor widen(const Tensor& x) { return x.to(compute_type(impl(x).dtype)); }

}  // namespace accrue::detail
