#include "runtime/tensor/snapshot.h"

#include "runtime/core/mutex.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

constinit Mutex snapshots_mutex;

Snapshot::Values values_of(Tensor tensor) {
  const std::uint64_t version = impl(tensor).storage->version();
  return {std::move(tensor), version};
}

}  // namespace

Snapshot::Snapshot(const char* op, const Tensor& tensor)
    : op_(op), is_copy_(impl(tensor).storage->is_exposed()) {
  const TensorImpl& self = impl(tensor);
  values_ = values_of(is_copy_ ? duplicate(op, tensor, self.dtype) : alias(self));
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
  link_->store(next, std::memory_order_relaxed);
}

Snapshot::Values Snapshot::values() const {
  std::unique_lock lock(snapshots_mutex);
  Values result = values_;
  const bool is_copy = is_copy_;
  lock.unlock();
  if (is_copy) claim(result.tensor);  // The writer's stream made it.
  return result;
}

void Storage::copy_snapshots() {
  const std::lock_guard lock(snapshots_mutex);
  while (Snapshot* each = snapshots_.load()) {
    Snapshot::Values& values = each->values_;
    if (values.version == version()) {
      claim(values.tensor);
      values = values_of(duplicate(each->op_, values.tensor, impl(values.tensor).dtype));
    }
    each->unlink();
    each->is_copy_ = true;
  }
}

}  // namespace accrue::detail
