// The kernels that work on lists of tensors.
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/list/lists.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/list/accumulate.inl"
#include "kernels/cpu/list/adders.inl"
#include "kernels/cpu/list/careful_sums.inl"
#include "kernels/cpu/list/measure.inl"
#include "kernels/cpu/list/optimizers.inl"

namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

void add_lists(Table& table) {
  add_accumulation(table);
  add_careful_sums(table);
  add_list_measures(table);
  add_optimizers(table);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_lists)
#endif
