#include "runtime/tensor/stream_use.h"

#include "runtime/device/device_memory.h"

namespace accrue {
namespace detail {
namespace {

constexpr const char* kRecord = "record_stream";

/// Calls `visit(strided tensor, its memory)` for each buffer that the tensor has on a device.
template <class Visit>
void for_each_buffer(const Tensor& tensor, const Visit& visit) {
  const TensorImpl& self = impl(tensor);
  if (self.device.is_cpu()) return;
  if (!self.sparse) return visit(self, *self.storage->device_memory());
  for (const Tensor* part : {&self.sparse->indices, &self.sparse->values}) {
    visit(impl(*part), *impl(*part).storage->device_memory());
  }
}

}  // namespace

void note_operands(Platform& platform, Stream stream, std::span<const MemoryRange> ranges) {
  platform.note_work(stream, ranges);
  if (!stream_watcher) return;
  stream_watcher->saw(stream);
  const ForPurpose scope(Purpose::Captured);
  for (const MemoryRange& each : ranges) {
    const Stream home = each.memory->home();
    if (home != stream && home.device() == stream.device()) each.memory->keep_on(kRecord, stream);
  }
}

void keep_on(const Tensor& tensor, Stream stream, Purpose purpose) {
  const ForPurpose scope(purpose);
  if (stream.device() == impl(tensor).device) tensor.record_stream(stream);
}

void keep_if_away(const Tensor& tensor, Stream stream, Purpose purpose) {
  const ForPurpose scope(purpose);
  for_each_buffer(tensor, [&](const TensorImpl& part, DeviceMemory& memory) {
    if (stream.device() == part.device && stream != memory.home()) memory.keep_on(kRecord, stream);
  });
}

void note_use(const Tensor& tensor, Stream stream) {
  for_each_buffer(tensor, [&](const TensorImpl& part, DeviceMemory& memory) {
    const MemoryRange used[] = {range_of(part)};
    if (stream.device() == part.device) memory.platform("backward").note_work(stream, used);
  });
}

void claim(const Tensor& tensor) {
  const ForPurpose scope(Purpose::Claim);
  for_each_buffer(tensor, [&](const TensorImpl& part, DeviceMemory& memory) {
    Platform& platform = memory.platform("backward");
    const Stream stream = current_stream(part.device);
    for (const Stream user : platform.unordered_users(stream, range_of(part))) {
      platform.wait(stream, *platform.record_past(user));
    }
    if (stream != memory.home()) memory.keep_on(kRecord, stream);
  });
}

void label_memory(const Tensor& tensor, std::string_view label) {
  for_each_buffer(tensor, [&](const TensorImpl& part, DeviceMemory& memory) {
    AccessChecker* checker = memory.platform("set_label").checker();
    if (!checker) return;
    // An operation may use a view of it, whose shape the program has never seen.
    const std::string text =
        concat({"\"", label, "\" (", part.dtype, " ", IntArrayRef(part.sizes), ")"});
    checker->on_label(part.data, extent_bytes(part), label.empty() ? "" : text);
  });
}

}  // namespace detail

void Tensor::record_stream(Stream stream) const {
  detail::defined_impl(detail::kRecord, *this);
  if (stream.device().is_cpu()) return;
  detail::for_each_buffer(*this, [&](const detail::TensorImpl&, detail::DeviceMemory& memory) {
    memory.keep_on(detail::kRecord, stream);
  });
}

}  // namespace accrue
