// Which type and buffer a sum has: the program's choice, or an Accumulator's.
#include <accrue/grad_mode.h>

#include <algorithm>

#include "runtime/accumulate/add.h"
#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {
namespace {

bool lives_in(const Tensor& value, const Tensor& buffer) {
  if (!buffer.defined()) return false;
  const TensorImpl& sum = impl(value);
  const TensorImpl& memory = impl(buffer);
  return sum.data == memory.data && sum.dtype == memory.dtype &&
         IntArrayRef(sum.sizes) == memory.sizes && IntArrayRef(sum.strides) == memory.strides;
}

}  // namespace

bool SumPolicy::buffer_fits(const TensorImpl& leaf) const {
  if (!buffer.defined()) return false;
  const TensorImpl& memory = impl(buffer);
  return memory.dtype == sum_type(leaf) && memory.device == leaf.device &&
         IntArrayRef(memory.sizes) == leaf.sizes;
}

void LeafSum::refresh_settings() {
  const SumPolicy* const rules = policy();
  const Tensor& buffer = rules && rules->buffer_fits(*leaf_) ? rules->buffer : own_buffer_;
  const ScalarType type = buffer.defined() ? impl(buffer).dtype
                          : rules          ? rules->sum_type(*leaf_)
                                           : own_type_.value_or(leaf_->dtype);
  if (!buffer.is_same(buffer_)) buffer_ = buffer;
  if (type == type_) return;
  type_ = type;
  retype_accumulator(*leaf_, type);
}

void LeafSum::give_last_word(SumPolicy* speaker) {
  const std::size_t place = std::ranges::find(speakers_, speaker) - speakers_.begin();
  if (place < speakers_.size()) speakers_.erase(place);
  speakers_.push_back(speaker);
  refresh_settings();
}

void LeafSum::move_into(const Tensor& buffer) {
  if (!value_.defined()) return;
  Tensor memory = alias(impl(buffer));
  if (!lives_in(value_, buffer)) memory.copy_(value_.detach().to_dense());
  value_ = std::move(memory);
}

void LeafSum::set_type(const char* op, ScalarType type) {
  ACCRUE_CHECK(!buffer_.defined() || buffer_.dtype() == type, op, ": ", Describe{leaf()},
               " has a gradient buffer of type ", buffer_.dtype(), ", not ", type,
               ". Replace or remove the buffer.");
  if (value_.defined()) value_ = value_.to(type);
  own_type_ = type;
  give_last_word(nullptr);
}

void LeafSum::set_buffer(const Tensor& buffer) {
  if (buffer.defined()) move_into(buffer);
  own_buffer_ = buffer.defined() ? alias(impl(buffer)) : Tensor();
  give_last_word(nullptr);
}

LeafSum::Memory LeafSum::exchange(Memory other) {
  std::swap(value_, other.value);
  std::swap(own_buffer_, other.own_buffer);
  refresh_settings();
  return other;
}

void LeafSum::follow(const char* op, SumPolicy& rules) {
  const ScalarType type = rules.sum_type(*leaf_);
  const Tensor& buffer = rules.buffer.defined() ? rules.buffer : own_buffer_;
  ACCRUE_CHECK(!buffer.defined() || buffer.dtype() == type, op, ": ", Describe{leaf()},
               " has a gradient buffer of type ", buffer.dtype(), ", but the precision calls for ",
               type, ". Replace or remove the buffer.");
  if (policy() == &rules && buffer.is_same(buffer_)) return;
  if (buffer.defined() && !buffer.is_same(buffer_)) {
    move_into(buffer);
  } else if (value_.defined() && type != type_) {
    value_ = value_.to(type);
  }
  give_last_word(&rules);
}

void LeafSum::forget(const SumPolicy& rules) noexcept {
  const std::size_t place = std::ranges::find(speakers_, &rules) - speakers_.begin();
  if (place == speakers_.size()) return;
  const ScalarType old_type = type_;
  speakers_.erase(place);
  refresh_settings();
  if (!value_.defined()) return;

  // The program may now free memory that it lent, and later gradients must not meet a narrow sum.
  const bool is_lent = !impl(value_).storage->owned() && lives_in(value_, rules.buffer) &&
                       !lives_in(value_, buffer_);
  const bool is_narrow = type_ != old_type && !holds(value_.dtype(), type_);
  if (!is_lent && !is_narrow) return;
  try {
    claim(value_);
    value_ = value_.detach().to(promote_types(value_.dtype(), type_), false, /*copy=*/true);
  } catch (const Error& error) {
    if (!is_lent) return;
    value_.reset();
    warn({"Accumulator: the gradient of ", Describe{leaf()},
          " was dropped, because it could not be copied out of the buffer: ", error.what()});
  }
}

}  // namespace accrue::detail
