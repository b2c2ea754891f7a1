#include "runtime/tensor/captured_memory.h"

#include "runtime/core/lasting.h"
#include "runtime/device/capture.h"
#include "runtime/device/device_memory.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

bool is_in_capture_pool(const TensorImpl& tensor) {
  const DeviceMemory* memory = tensor.storage->device_memory();
  return memory && current_capture && memory->pool() == current_capture->pool().get();
}

}  // namespace

/// The living temporaries of unfinished captures. To hold them would keep them from being reused.
struct Temporaries {
  Mutex mutex;
  std::unordered_set<Storage*> storages;
};
ACCRUE_SHARED Lasting<Temporaries> capture_temporaries;

Revision CapturedMemory::relied_on(const Tensor& tensor) {
  const Revision now = Revision::of(tensor);
  return impl(tensor).device.is_cpu() ? now : now.place();
}

bool CapturedMemory::is_own(const TensorImpl& tensor) const {
  return own_handles_.contains(&tensor) || is_in_capture_pool(tensor);
}

void CapturedMemory::watch(const TensorImpl& tensor) {
  if (tensor.sparse || is_own(tensor) || !known_handles_.insert(&tensor).second) return;
  const Tensor handle(Ref<TensorBody>::share(const_cast<TensorImpl*>(&tensor)));
  handles_.push_back({handle, relied_on(handle), tensor.wants_grad});
}

void CapturedMemory::keep(Ref<Storage> storage, Device device, bool writes) {
  const auto [entry, is_new] = known_blocks_.try_emplace(storage.get(), blocks_.size());
  if (is_new) {
    const auto bytes = static_cast<std::int64_t>(storage->bytes());
    blocks_.push_back({make_tensor(std::move(storage), device, kUInt8, {bytes}, {1}, 0), false});
    ranges_.push_back(range_of(impl(blocks_.back().bytes)));
  }
  blocks_[entry->second].is_written |= writes;
}

void CapturedMemory::note(const TensorImpl& tensor, bool writes) {
  if (tensor.count == 0) return;
  if (is_in_capture_pool(tensor)) {
    const std::lock_guard lock(capture_temporaries->mutex);
    capture_temporaries->storages.insert(tensor.storage.get());
    return;
  }
  watch(tensor);
  if (!tensor.device.is_cpu()) keep(tensor.storage, tensor.device, writes);
}

void CapturedMemory::note_alias(const TensorImpl& source, const TensorImpl& result) {
  watch(source);
  note_own(result);
}

void CapturedMemory::on_free(Storage& storage) noexcept {
  const std::lock_guard lock(capture_temporaries->mutex);
  capture_temporaries->storages.erase(&storage);
}

void CapturedMemory::seal(const char* op, const CachingAllocator& pool) {
  // What the program has kept of the graph's temporaries, each replay writes again.
  std::vector<Ref<Storage>> results;
  {
    const std::lock_guard lock(capture_temporaries->mutex);
    for (Storage* each : capture_temporaries->storages) {
      if (each->device_memory()->pool() == &pool) results.push_back(Ref<Storage>::share(each));
    }
  }
  for (const Ref<Storage>& each : results) keep(each, each->device_memory()->home().device(), true);

  // The function may make tensors on the CPU, and wrap memory, for one use.
  std::erase_if(handles_, [](const Handle& each) {
    const TensorImpl& self = impl(each.tensor);
    return self.use_count() == 1 && (self.device.is_cpu() || !self.storage->owned());
  });
  known_blocks_.clear();
  known_handles_.clear();
  own_handles_.clear();
  check(op);
}

void CapturedMemory::check(const char* op) const {
  constexpr const char* kRemedy = "To give a replay new data, use copy_ on a tensor on the device.";
  for (const Handle& each : handles_) {
    const TensorImpl& self = impl(each.tensor);
    ACCRUE_CHECK(self.use_count() > 1, op, ": the graph uses ", Describe{each.tensor},
                 ", but its variable has since been assigned to or destroyed. ", kRemedy);
    ACCRUE_CHECK(relied_on(each.tensor) == each.seen, op, ": ", Describe{each.tensor},
                 " has moved, or changed its shape or type",
                 self.device.is_cpu() ? " or value" : "",
                 ", since it was captured. Capture again. ", kRemedy);
    ACCRUE_CHECK(self.wants_grad == each.wants_grad, op, ": ", Describe{each.tensor},
                 " has been frozen or unfrozen since it was captured. Capture again.");
  }
}

void CapturedMemory::before_launch() const {
  for (const Block& each : blocks_) {
    claim(each.bytes);
    if (!each.is_written) continue;
    before_write(impl(each.bytes));
    impl(each.bytes).storage->bump_version();
  }
}

void CapturedMemory::after_launch(Platform& platform, Stream stream) const {
  platform.note_work(stream, ranges_);
}

}  // namespace accrue::detail
