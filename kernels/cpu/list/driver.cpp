// Brings strided or differently typed tensors to the list loops, in short contiguous runs.
#include "kernels/cpu/family.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/list/driver.cpp"
#include <hwy/foreach_target.h>

#include "kernels/cpu/list/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace accrue::detail::kernel::cpu::HWY_NAMESPACE {

void for_each_buffered_run(std::span<const Port> ports, const Segment& segment,
                           RunFunction function, const void* loop) {
  constexpr std::int64_t kRun = 512;
  HWY_ALIGN std::byte buffers[Walk::kMaxOperands][kRun * sizeof(double)];
  const Operand* operands[Walk::kMaxOperands] = {};
  for (std::size_t i = 0; i < ports.size(); ++i) operands[i] = ports[i].operand;
  const Walk walk({operands, ports.size()});

  bool buffered[Walk::kMaxOperands] = {};
  std::int64_t longest = kListTile;
  for (int i = 0; i < std::ssize(ports); ++i) {
    buffered[i] =
        operands[i]->present() && (operands[i]->dtype != ports[i].type || walk.stride(i) != 1);
    if (buffered[i]) longest = kRun;
  }

  walk.for_each_run(segment.begin, segment.end, [&](const Walk::Offsets& at, std::int64_t length) {
    for (std::int64_t done = 0; done < length; done += longest) {
      const std::int64_t count = std::min(longest, length - done);
      void* homes[Walk::kMaxOperands] = {};
      void* data[Walk::kMaxOperands] = {};
      for (int i = 0; i < std::ssize(ports); ++i) {
        if (operands[i]->present()) homes[i] = element(*operands[i], at[i] + done * walk.stride(i));
        data[i] = buffered[i] ? buffers[i] : homes[i];
        if (!buffered[i]) continue;
        converter(ports[i].type, operands[i]->dtype)(data[i], 1, homes[i], walk.stride(i), count);
      }
      function(loop, data, count);
      for (int i = 0; i < std::ssize(ports); ++i) {
        if (!buffered[i] || !ports[i].written) continue;
        converter(operands[i]->dtype, ports[i].type)(homes[i], walk.stride(i), data[i], 1, count);
      }
    }
  });
}

}  // namespace accrue::detail::kernel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
