#include "runtime/optim/master_copy.h"

#include <accrue/ops.h>

#include "runtime/core/mutex.h"
#include "runtime/graph/grad_state.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/slices.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

constinit Mutex master_mutex;
/// Never destroyed, since a static optimizer may outlive it.
constinit MasterCopy::Directory* master_directory = nullptr;

std::vector<std::int64_t> elements_key(const TensorImpl& tensor) {
  std::vector key = {static_cast<std::int64_t>(tensor.storage->id()), tensor.offset(),
                     tensor.count};
  if (tensor.dense) return key;
  key.insert(key.end(), tensor.sizes.begin(), tensor.sizes.end());
  key.insert(key.end(), tensor.strides.begin(), tensor.strides.end());
  return key;
}

/// The master values that round to the parameter's, and the parameter's own elsewhere.
Tensor reconciled(const Tensor& master, const Tensor& parameter) {
  return where(master.to(parameter.dtype()) == parameter, master, parameter);
}

}  // namespace

std::shared_ptr<MasterCopy> MasterCopy::of(const Tensor& parameter) {
  std::weak_ptr<MasterCopy>& known = grad_state(impl(parameter)).master;
  const std::lock_guard lock(master_mutex);
  if (!master_directory) master_directory = new Directory;
  std::shared_ptr<MasterCopy> master = known.lock();
  if (!master) known = master = std::make_shared<MasterCopy>(parameter);
  return master;
}

void MasterCopy::leave() {
  if (!entry_) return;
  Directory::node_type removed;  // Frees its memory after the lock is released.
  const std::lock_guard lock(master_mutex);
  removed = master_directory->extract(*entry_);
  entry_.reset();
}

void MasterCopy::restore(Tensor saved) {
  leave();
  values_ = std::move(saved);
  synced_ = {};
}

void MasterCopy::attach(const char* op) {
  const TensorImpl& parameter = impl(parameter_);
  std::vector key = elements_key(parameter);
  Tensor found;
  {
    const std::lock_guard lock(master_mutex);
    const auto known = master_directory->find(key);
    if (known != master_directory->end()) found = known->second;
  }
  const bool starts_afresh =
      !found.defined() && !(values_.defined() && values_.sizes() == parameter.sizes);
  if (!found.defined()) {
    // A copy, because another tensor may stay behind with the old values.
    found = allocate_like(op, parameter, kFloat32);
    copy(op, found, starts_afresh ? parameter_ : values_);
  }
  restore(parameter.dense ? alias(impl(found), parameter.sizes, parameter.strides) : found);
  const std::lock_guard lock(master_mutex);
  entry_ = master_directory->emplace(std::move(key), values_);
  if (starts_afresh) mark_in_sync();
}

void MasterCopy::follow(const char* op) {
  const TensorImpl& parameter = impl(parameter_);
  if (compute_type(parameter.dtype) == parameter.dtype) {
    if (values_.defined()) restore({});
    return;
  }
  if (!in_sync()) attach(op);
  if (parameter.device.is_cpu()) return;
  // Each optimizer may step on a stream of its own.
  keep_if_away(values_, current_stream(parameter.device), Purpose::Claim);
}

void MasterCopy::refresh(const char* op) {
  follow(op);
  if (!values_.defined() || in_sync()) return;
  copy(op, values_, reconciled(values_, parameter_));
  mark_in_sync();
}

void MasterCopy::add_rows(const char* op, const Tensor& rows, double alpha) {
  if (!values_.defined()) {
    parameter_.add_(rows, alpha);
    return;
  }
  const Tensor& index = impl(rows).sparse->indices;
  const auto rows_of = [&](const Tensor& table) { return table.index_select(0, index); };
  const bool was_in_sync = in_sync();
  // Modified rows outside the index can wait until an update reaches them.
  if (!was_in_sync)
    scatter_rows(op, values_, index, reconciled(rows_of(values_), rows_of(parameter_)));
  values_.add_(rows, alpha);
  scatter_rows(op, parameter_, index, rows_of(values_).to(parameter_.dtype()));
  impl(parameter_).storage->bump_version();
  if (was_in_sync) mark_in_sync();
}

}  // namespace accrue::detail
