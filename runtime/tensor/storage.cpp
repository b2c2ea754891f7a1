#include "runtime/tensor/storage.h"

#include <utility>

#include "runtime/device/device_memory.h"
#include "runtime/device/host_memory.h"
#include "runtime/tensor/captured_memory.h"

namespace accrue::detail {

struct Storage::Wrapped : Storage, Pooled {
  Wrapped(void* data, std::size_t bytes) : Storage(Kind::Wrapped, data, bytes) {}
  std::function<void()> deleter;
};

Ref<Storage> Storage::allocate_apart(const char* op, std::size_t bytes, Device device) {
  auto storage = Ref<Storage>::adopt(::new (pool::allocate(sizeof(Storage)))
                                         Storage(Kind::Allocated, nullptr, bytes));
  if (device.is_cpu()) {
    storage->data_ = host_memory::allocate(op, bytes);
  } else {
    storage->device_memory_ = new DeviceMemory(op, device, bytes);
    storage->data_ = storage->device_memory_->data();
  }
  return storage;
}

Ref<Storage> Storage::wrap(const char* op, void* data, std::size_t bytes, Device device) {
  auto storage = Ref<Storage>::adopt(new Wrapped(data, bytes));
  if (!device.is_cpu()) storage->device_memory_ = new DeviceMemory(op, device, data, bytes);
  return storage;
}

void Storage::set_deleter(std::function<void(void*)> deleter) {
  static_cast<Wrapped*>(this)->deleter = [call = std::move(deleter), data = data_] { call(data); };
}

void Storage::set_pending(std::unique_ptr<PendingWrites> writes) {
  delete std::exchange(pending_, writes.release());
}

ACCRUE_SHARED std::atomic<std::uint64_t> next_storage_id = 1;

std::uint64_t Storage::draw_id() {
  const std::uint64_t drawn = next_storage_id.fetch_add(1, std::memory_order_relaxed);
  std::uint64_t known = 0;  // Another thread may have drawn one first.
  return id_.compare_exchange_strong(known, drawn, std::memory_order_relaxed) ? drawn : known;
}

void Storage::destroy_apart(Storage* storage) noexcept {
  const std::unique_ptr<DeviceMemory> memory(storage->device_memory_);
  if (!storage->owned()) {
    const std::unique_ptr<Wrapped> wrapped(static_cast<Wrapped*>(storage));
    if (memory) return memory->release_foreign(std::move(wrapped->deleter));
    if (wrapped->deleter) wrapped->deleter();
    return;
  }
  if (memory && memory->pool()) CapturedMemory::on_free(*storage);
  delete storage->pending_;
  if (!memory && storage->data_) host_memory::free(storage->data_, storage->bytes_);
  pool::free(storage, sizeof(Storage));
}

}  // namespace accrue::detail
