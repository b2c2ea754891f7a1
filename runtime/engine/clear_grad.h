// What `zero_grad` does to one parameter.
#pragma once

#include <accrue/tensor.h>

namespace accrue::detail {

/// Makes `grad()` undefined, or else zeros without history. A sparse one is left with no rows.
void clear_grad(const Tensor& parameter, bool set_to_none);

}  // namespace accrue::detail
