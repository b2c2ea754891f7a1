#include "runtime/graph/saved_tensor.h"

#include "runtime/tensor/captured_memory.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

class SavedSnapshot final : public DeferredTensor, public Pooled {
 public:
  SavedSnapshot(const char* op, const Tensor& tensor) : snapshot_(op, tensor) {}

  Tensor fetch(Node& owner) override {
    const Snapshot::Values values = snapshot_.values();
    check_unchanged(owner, values.tensor, values.version);
    return values.tensor;
  }

 private:
  Snapshot snapshot_;
};

}  // namespace

ACCRUE_THREAD_LOCAL SaveObserver* save_observer = nullptr;

SavedTensor::SavedTensor(const Tensor& tensor, Role role, std::uint32_t index)
    : index_(index), role_(role), was_saved_in_capture_(captured_memory != nullptr) {
  if (!tensor.defined()) return;
  const TensorImpl& self = impl(tensor);
  if (role == Role::Operand && self.wants_grad) role_ = Role::Itself;
  // Both are temporaries, or else the result would be const and be copied.
  data_ = role_ == Role::Itself ? Tensor(tensor) : alias(self);
  data_changes_ = impl(data_).data_changes;
  version_ = self.storage->version();
  self.storage->set_in_graph(true);
  if (save_observer) [[unlikely]] {
    deferred_ = save_observer->on_save(data_, role == Role::Constant);
    if (role_ == Role::Itself) deferred_.reset();
    if (deferred_) data_.reset();
  }
}

SavedTensor SavedTensor::snapshot(const char* op, const Tensor& tensor, Role role,
                                  std::uint32_t index) {
  if (!tensor.defined()) return {};
  // An observer keeps plain tensors.
  if (save_observer) return {compact_copy(op, tensor), role, index};
  SavedTensor result;
  result.deferred_ = std::make_unique<SavedSnapshot>(op, tensor);
  result.role_ = role;
  result.index_ = index;
  result.was_saved_in_capture_ = captured_memory != nullptr;
  return result;
}

void SavedTensor::check(const Node& owner) const {
  ACCRUE_CHECK(impl(data_).data_changes == data_changes_, "backward: ", name_of(owner), " saved ",
               Describe{data_},
               ", whose elements set_data has since replaced. Run the forward pass again.");
  check_unchanged(owner, data_, version_);
}

Tensor SavedTensor::unpack(Node& owner, bool with_history) const {
  ACCRUE_CHECK(!captured_memory || was_saved_in_capture_ || (!deferred_ && !data_.defined()),
               "backward: inside a capture, ", name_of(owner),
               " needs what it saved before the capture, which no replay would compute again. "
               "Move that operation into the function, or detach its result.");
  Tensor data = deferred_ ? deferred_->fetch(owner) : data_;
  if (!data.defined()) return data;
  if (!deferred_) check(owner);
  // The pass frees it right after queueing this node's work, on whichever stream made it.
  if (const Device device = impl(data).device; !device.is_cpu()) {
    keep_if_away(data, current_stream(device), Purpose::SavedTensor);
  }
  if (!with_history || role_ == Role::Constant || role_ == Role::Itself) return data;
  Edge edge =
      role_ == Role::Operand ? state(owner).edges[index_] : Edge(NodePtr::share(&owner), index_);
  Tensor restored = alias(impl(data));
  impl(restored).grad_fn = std::move(edge.function);
  impl(restored).output_nr = edge.input_nr;
  return restored;
}

void fail_changed(const Node& node, const Tensor& data, std::uint64_t version) {
  fail({"backward: ", name_of(node), " saved ", Describe{data},
        ", which has since been changed in place (version ", version, " when saved, now ",
        impl(data).storage->version(), "). Clone it first, or use the out-of-place operation."});
}

void fail_released(const Node& node) {
  fail({"backward: ", name_of(node),
        " is being run a second time, but the first pass freed its saved tensors. Set retain_graph "
        "in every pass but the last."});
}

}  // namespace accrue::detail
