// Keeping a tensor's memory safe when it passes between streams. On the CPU these do nothing.
#pragma once

#include "runtime/device/activity.h"
#include "runtime/device/platform.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// Of a strided tensor on a device.
inline MemoryRange range_of(const TensorImpl& tensor) {
  return {tensor.storage->device_memory(), tensor.data, tensor.data + extent_bytes(tensor)};
}

/// Hears of the streams that a program's own code uses within a backward pass.
class StreamWatcher {
 public:
  virtual void saw(Stream stream) = 0;

 protected:
  ~StreamWatcher() = default;
};

/// Not null while such code runs. The pass may free what that code captured at any moment, so all
/// its operands are kept on the streams that use them.
ACCRUE_THREAD_LOCAL inline StreamWatcher* stream_watcher = nullptr;

/// To be called once work on these ranges has been queued.
void note_operands(Platform& platform, Stream stream, std::span<const MemoryRange> ranges);

/// Tensor::record_stream, if `stream` is on the tensor's device.
void keep_on(const Tensor& tensor, Stream stream, Purpose purpose);

/// The same, but only for memory that was allocated for another stream.
void keep_if_away(const Tensor& tensor, Stream stream, Purpose purpose);

/// For memory that the program has no handle to, and so cannot keep on a stream itself.
inline void keep_on_current_stream(const Tensor& tensor) {
  const Device device = impl(tensor).device;
  if (!device.is_cpu()) keep_if_away(tensor, current_stream(device), Purpose::Claim);
}

/// Notes that code which the library cannot see may use the tensor on `stream`, from now on.
void note_use(const Tensor& tensor, Stream stream);

/// Makes the current stream wait for every other use of the tensor that it does not yet follow, and
/// keeps the tensor on it: what a write needs, when the writer does not know the tensor's past.
void claim(const Tensor& tensor);

/// Tells the back end what to call the tensor's memory in its reports.
void label_memory(const Tensor& tensor, std::string_view label);

}  // namespace accrue::detail
