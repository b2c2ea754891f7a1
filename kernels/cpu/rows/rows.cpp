// The kernels that work on one row at a time.
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rows/rows.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/rows/labels.inl"
#include "kernels/cpu/rows/layer_norm.inl"
#include "kernels/cpu/rows/rotary.inl"
#include "kernels/cpu/rows/softmax.inl"

namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

void add_rows(Table& table) {
  add_labels(table);
  add_layer_norm(table);
  add_rotary(table);
  add_softmax(table);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_rows)
#endif
