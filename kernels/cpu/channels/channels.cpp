// The kernels that work on the channels of images and signals.
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/channels/channels.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/channels/channel_norm.inl"
#include "kernels/cpu/channels/pooling.inl"

namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

void add_channels(Table& table) {
  add_channel_norm(table);
  add_pooling(table);
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE

#if HWY_ONCE
ACCRUE_EXPORT_FAMILY(add_channels)
#endif
