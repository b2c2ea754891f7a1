// sim::launch and sim::host_access, by which a program declares its own uses of memory.
#include <accrue/sim.h>

#include "runtime/device/capture.h"
#include "runtime/device/device_memory.h"
#include "runtime/tensor/launch.h"

namespace accrue {

using namespace detail;

namespace {

std::vector<Operand> operands_of(const char* op, const std::vector<Tensor>& tensors) {
  std::vector<Operand> operands;
  operands.reserve(tensors.size());
  for (const Tensor& each : tensors) operands.push_back(operand(strided_impl(op, each)));
  return operands;
}

}  // namespace

void sim::launch(std::string_view name, const Uses& uses, std::function<void()> kernel) {
  constexpr const char* kOp = "sim::launch";
  const std::vector<Operand> writes = operands_of(kOp, uses.writes);
  const std::vector<Operand> reads = operands_of(kOp, uses.reads);
  ACCRUE_CHECK(kernel, kOp, ": the kernel of \"", name, "\" is empty.");
  ACCRUE_CHECK(!writes.empty() || !reads.empty(), kOp, ": \"", name,
               "\" lists no tensor, so it has no device.");

  const kernel::Call call{.writes = writes, .reads = reads};
  Placement placement(kOp, call);
  if (placement.platform) {
    placement.platform->backend().launch_host_code(name, call, std::move(kernel), placement.queue);
    placement.note_work();
  } else {
    kernel();
  }
  for (const Tensor& each : uses.writes) impl(each).storage->bump_version();
}

void sim::host_access(std::string_view name, const Uses& uses) {
  constexpr const char* kOp = "sim::host_access";
  for (const bool writes : {false, true}) {
    for (const Tensor& each : writes ? uses.writes : uses.reads) {
      const TensorImpl& self = strided_impl(kOp, each);
      if (self.device.is_cpu()) continue;
      check_host_may_wait(kOp);
      const Operand used[] = {operand(self)};
      kernel::Call call;
      (writes ? call.writes : call.reads) = used;
      AccessChecker* checker = self.storage->device_memory()->platform(kOp).checker();
      if (checker) checker->on_host_access(name, call);
    }
  }
}

}  // namespace accrue
