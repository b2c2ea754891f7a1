#include "runtime/device/dispatch.h"

#include "kernels/families/gather_scatter.h"
#include "kernels/families/rows.h"
#include "runtime/core/check.h"
#include "runtime/device/platform.h"

namespace accrue::detail {

void fail_kernel(const char* op, kernel::Op kernel, const kernel::Call& call,
                 kernel::Status status) {
  if (status.code == kernel::Status::BadIndex) {
    if (kernel == kernel::Op::GatherElements || kernel == kernel::Op::ScatterElements ||
        kernel == kernel::Op::Locate) {
      const std::int64_t limit = call.params.as<kernel::ElementParams>().limit;
      fail({op, ": index ", status.value, " is out of range [",
            kernel == kernel::Op::Locate ? -limit : 0, ", ", limit, ")."});
    }
    const bool indexes_input = kernel == kernel::Op::Gather || kernel == kernel::Op::Pick;
    const std::int64_t limit = kernel == kernel::Op::PickLogSoftmax || kernel == kernel::Op::Head
                                   ? call.params.as<kernel::LabelParams>().classes
                                   : (indexes_input ? call.reads[0] : call.writes[0]).sizes[1];
    fail({op, ": index ", status.value, " is out of range [0, ", limit, ")."});
  }
  if (status.code == kernel::Status::OutOfMemory) {
    fail_for_memory(
        {op, ": out of memory: a kernel was refused ", status.value, " bytes of scratch space."});
  }
  fail({op, ": there is no kernel that writes ", call.writes[0].dtype, " from these operands."});
}

void run_on_stream(const char* op, kernel::Op kernel, const kernel::Call& call, Stream stream) {
  if (stream.device().is_cpu()) return run_on_cpu(op, kernel, call);
  Platform& platform = Platform::of(op, stream);
  platform.backend().launch(op, kernel, call, platform.queue(stream));
  platform.note_work(stream);
}

}  // namespace accrue::detail
