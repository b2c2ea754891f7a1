#include "runtime/tensor/launch.h"

#include "runtime/device/device_memory.h"
#include "runtime/tensor/captured_memory.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

Placement::Placement(const char* op, const kernel::Call& call) {
  const TensorImpl* first = nullptr;
  for (const std::span<const Operand> operands : {call.writes, call.reads}) {
    for (const Operand& each : operands) {
      const auto* tensor = static_cast<const TensorImpl*>(each.owner);
      if (!tensor) continue;
      if (!first) first = tensor;
      if (tensor->device != first->device) fail_devices(op, first->device, tensor->device);
      if (tensor->device.is_cpu()) continue;
      if (captured_memory) captured_memory->note(*tensor, operands.data() == call.writes.data());
      ranges.push_back(range_of(*tensor));
      platform = &ranges.back().memory->platform(op);
    }
  }
  if (platform) queue = platform->queue(current_stream(first->device));
}

void Placement::note_work() {
  note_operands(*platform, queue.stream, {ranges.data(), ranges.size()});
}

void launch_on_device(const char* op, Op kernel, const kernel::Call& call) {
  Placement placement(op, call);
  placement.platform->backend().launch(op, kernel, call, placement.queue);
  placement.note_work();
}

void fail_devices(const char* op, Device a, Device b) {
  fail({op, ": tensors are on different devices, ", a, " and ", b, ". Move one with to()."});
}

}  // namespace accrue::detail
