// Checks of a tensor's values.
#pragma once

#include <accrue/ops.h>

namespace accrue::detail {

/// It is an error unless the bool tensor `holds` is true everywhere. `complaint` is a literal that
/// names the operation and the cause. On the CPU the error comes at once, with an offending element
/// of `values`. A device is not waited for: it reports a bad index at the next wait.
void require_all(const char* complaint, const Tensor& holds, const Tensor& values);

}  // namespace accrue::detail
