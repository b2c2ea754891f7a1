#include "runtime/tensor/launch.h"

#include "runtime/device/device_memory.h"

namespace accrue::detail {

void launch_on_device(const char* op, Op kernel, const kernel::Call& call) {
  const TensorImpl* first = nullptr;
  Platform* platform = nullptr;
  SmallVector<DeviceMemory*, 8> memory;
  for (const std::span<const Operand> operands : {call.writes, call.reads}) {
    for (const Operand& each : operands) {
      const auto* tensor = static_cast<const TensorImpl*>(each.owner);
      if (!tensor) continue;
      if (!first) first = tensor;
      if (tensor->device != first->device) fail_devices(op, first->device, tensor->device);
      if (tensor->device.is_cpu()) continue;
      memory.push_back(tensor->storage->device_memory());
      platform = &memory.back()->platform(op);
    }
  }
  const Stream stream = current_stream(first->device);
  platform->backend().launch(op, kernel, call, platform->queue(stream));
  platform->note_work(stream, {memory.data(), memory.size()});
}

void fail_devices(const char* op, Device a, Device b) {
  fail({op, ": tensors are on different devices, ", a, " and ", b, ". Move one with to()."});
}

}  // namespace accrue::detail
