#include "runtime/tensor/snapshot.h"

#include <thread>

#include "runtime/core/mutex.h"
#include "runtime/device/capture.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

ACCRUE_SHARED Mutex snapshots_mutex;

namespace {

Snapshot::Values values_of(Tensor tensor) {
  const std::uint64_t version = impl(tensor).storage->version();
  return {std::move(tensor), version};
}

}  // namespace

Tensor compact_copy(const char* op, const Tensor& tensor) {
  const TensorImpl& self = impl(tensor);
  if (self.dense) return duplicate(op, tensor, self.dtype);
  Shape sizes = self.sizes;
  for (std::size_t d = 0; d < self.rank(); ++d) {
    if (self.strides[d] == 0 && sizes[d] > 1) sizes[d] = 1;
  }
  const Tensor distinct = duplicate(op, alias(self, sizes, self.strides), self.dtype);
  Shape strides = impl(distinct).strides;
  for (std::size_t d = 0; d < self.rank(); ++d) {
    if (sizes[d] != self.sizes[d]) strides[d] = 0;
  }
  return alias(impl(distinct), self.sizes, strides);
}

Snapshot::Snapshot(const char* op, const Tensor& tensor)
    : op_(op), is_copy_(impl(tensor).storage->is_exposed()) {
  const TensorImpl& self = impl(tensor);
  values_ = values_of(is_copy_ ? compact_copy(op, tensor) : alias(self));
  if (is_copy_) return;
  self.storage->set_in_graph(true);
  const std::lock_guard lock(snapshots_mutex);
  link_ = &self.storage->snapshots_;
  Snapshot* const next = link_->load();
  if (next) next->link_ = &next_;
  next_.store(next, std::memory_order_relaxed);
  link_->store(this, std::memory_order_relaxed);
}

Snapshot::~Snapshot() {
  const std::lock_guard lock(snapshots_mutex);
  if (!is_copy_) unlink();
}

void Snapshot::unlink() {
  Snapshot* const next = next_.load();
  if (next) next->link_ = link_;
  link_->store(next, std::memory_order_release);
}

Snapshot::Values Snapshot::values() const {
  std::unique_lock lock(snapshots_mutex);
  Values result = values_;
  const TensorImpl& self = impl(result.tensor);
  const bool is_copy = is_copy_;
  if (!is_copy && !self.device.is_cpu()) self.storage->has_queued_readers_ = true;
  lock.unlock();
  if (is_copy) claim(result.tensor);  // The writer's stream made it.
  return result;
}

void Snapshot::part_from(const TensorImpl& written) {
  Storage& storage = *written.storage;
  const auto bytes = static_cast<std::int64_t>(storage.bytes());
  std::unique_lock lock(snapshots_mutex);
  while (Snapshot* each = storage.snapshots_.load()) {
    Values& values = each->values_;
    if (values.tensor.use_count() > 1) {
      lock.unlock();
      std::this_thread::yield();
      lock.lock();
      continue;
    }
    if (values.version == storage.version()) {
      claim(values.tensor);
      values = values_of(compact_copy(each->op_, values.tensor));
    }
    each->unlink();
    each->is_copy_ = true;
  }
  // The flag stays: a later writer may be on yet another stream.
  if (!written.device.is_cpu()) {
    storage.has_queued_readers_ = true;
    claim(make_tensor(written.storage, written.device, kUInt8, {bytes}, {1}, 0));
  }
}

void Snapshot::part_from_exposed(const TensorImpl& exposed) {
  part_from(exposed);
  // The program's own code may write from any stream.
  if (!exposed.device.is_cpu() && !current_capture) current_stream(exposed.device).synchronize();
}

}  // namespace accrue::detail
