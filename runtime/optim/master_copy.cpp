#include "runtime/optim/master_copy.h"

#include <accrue/ops.h>

#include "runtime/core/lasting.h"
#include "runtime/graph/grad_state.h"
#include "runtime/tensor/launch.h"
#include "runtime/tensor/slices.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

ACCRUE_SHARED Mutex master_mutex;
ACCRUE_SHARED Lasting<MasterCopy::Directory> master_directory;

namespace {

std::vector<std::int64_t> elements_key(const TensorImpl& tensor) {
  std::vector key = {static_cast<std::int64_t>(tensor.storage->id()), tensor.offset(),
                     tensor.count};
  if (tensor.dense) return key;
  key.insert(key.end(), tensor.sizes.begin(), tensor.sizes.end());
  key.insert(key.end(), tensor.strides.begin(), tensor.strides.end());
  return key;
}

/// The values of any master copy with these elements, or an undefined tensor.
Tensor find_values(const TensorImpl& parameter) {
  const std::lock_guard lock(master_mutex);
  const auto known = master_directory->find(elements_key(parameter));
  return known == master_directory->end() ? Tensor() : known->second;
}

/// The master values that round to the parameter's, and the parameter's own elsewhere.
Tensor reconciled(const Tensor& master, const Tensor& parameter) {
  return where(master.to(parameter.dtype()) == parameter, master, parameter);
}

}  // namespace

std::shared_ptr<MasterCopy> MasterCopy::of(const Tensor& parameter) {
  std::weak_ptr<MasterCopy>& known = grad_state(impl(parameter)).master;
  const std::lock_guard lock(master_mutex);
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

void MasterCopy::drop() {
  leave();
  values_.reset();
  synced_ = {};
}

void MasterCopy::enter(const Tensor& values) {
  const TensorImpl& parameter = impl(parameter_);
  Tensor own = parameter.dense ? alias(impl(values), parameter.sizes, parameter.strides) : values;
  drop();
  values_ = std::move(own);
  const std::lock_guard lock(master_mutex);
  entry_ = master_directory->emplace(elements_key(parameter), values_);
}

void MasterCopy::restore(const char* op, const Tensor& saved) {
  if (!saved.defined()) return drop();
  const Tensor shared = find_values(impl(parameter_));
  enter(shared.defined() ? shared : saved);
  if (!shared.defined()) return;
  keep_on_current_stream(values_);
  copy(op, values_, saved);
}

void MasterCopy::attach(const char* op) {
  const TensorImpl& parameter = impl(parameter_);
  const bool fits = values_.defined() && values_.sizes() == parameter.sizes;
  if (fits && (*entry_)->first == elements_key(parameter) &&
      (!parameter.dense || values_.strides() == parameter.strides)) {
    return;
  }
  if (const Tensor shared = find_values(parameter); shared.defined()) return enter(shared);
  // A copy, because another tensor may stay behind with the old values.
  const Tensor fresh = allocate_like(op, parameter, kFloat32);
  if (fits) keep_on_current_stream(values_);
  copy(op, fresh, fits ? values_ : parameter_);
  enter(fresh);
  if (!fits) mark_in_sync();
}

void MasterCopy::follow(const char* op) {
  const TensorImpl& parameter = impl(parameter_);
  if (compute_type(parameter.dtype) == parameter.dtype) {
    if (values_.defined()) drop();
    return;
  }
  const std::lock_guard lock(mutex_);
  if (!in_sync()) attach(op);
  keep_on_current_stream(values_);  // Each optimizer may step on a stream of its own.
}

void MasterCopy::refresh(const char* op) {
  follow(op);
  if (!values_.defined() || in_sync()) return;
  copy(op, values_, reconciled(values_, parameter_));
  mark_in_sync();
}

Tensor MasterCopy::to_save(const char* op) {
  if (values_.defined()) follow(op);
  return values_;
}

void MasterCopy::change(const char* op, FunctionRef<void(const Tensor&)> write) {
  write(current(op));
  if (!values_.defined()) return;
  parameter_.copy_(values_);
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
