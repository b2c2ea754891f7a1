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

bool LeafSum::is_listed_by(const SumSet* set) const {
  return std::ranges::any_of(speakers_,
                             [&](const SumPolicy* each) { return each && each->owner == set; });
}

bool LeafSum::is_listed() const {
  return std::ranges::any_of(speakers_, [](const SumPolicy* each) { return each != nullptr; });
}

/// A policy without a buffer uses that of the one before it.
const Tensor& LeafSum::choose_buffer(ScalarType type) const {
  if (!uses_flat_buffers_ || (own_buffer_.defined() && own_buffer_is_latest_)) return own_buffer_;
  for (std::size_t i = speakers_.size(); i-- > 0;) {
    const SumPolicy* rules = speakers_[i];
    if (rules && rules->buffer_fits(*leaf_) && rules->buffer.dtype() == type) return rules->buffer;
  }
  return own_buffer_;
}

void LeafSum::refresh_settings() {
  ScalarType type = policy() ? policy()->sum_type(*leaf_) : own_type_.value_or(leaf_->dtype);
  const Tensor& buffer = choose_buffer(type);
  if (buffer.defined()) type = impl(buffer).dtype;
  if (!buffer.is_same(buffer_)) buffer_ = buffer;
  if (type == type_) return;
  type_ = type;
  retype_accumulator(*leaf_, type);
}

void LeafSum::on_new_data() {
  changes.added_at.reset();
  const ScalarType old_type = type_;
  refresh_settings();
  if (type_ != old_type) finish_order();
  // Later gradients must not meet a narrow sum.
  if (value_.defined() && type_ != old_type)
    value_ = value_.to(promote_types(value_.dtype(), type_));
}

void LeafSum::give_last_word(SumPolicy* speaker) {
  if (speakers_.empty() || speakers_.back() != speaker) {
    const std::size_t place = std::ranges::find(speakers_, speaker) - speakers_.begin();
    if (place < speakers_.size()) speakers_.erase(place);
    speakers_.push_back(speaker);
  }
  refresh_settings();
}

void LeafSum::move_into(const Tensor& buffer) {
  hide_preview();
  if (!value_.defined() || lives_in(value_, buffer)) return;
  claim(value_);
  claim(buffer);
  value_ = alias(impl(buffer)).copy_(value_.detach().to_dense());
}

void LeafSum::set_type(const char* op, ScalarType type) {
  ACCRUE_CHECK(!own_buffer_.defined() || own_buffer_.dtype() == type, op, ": ", Describe{leaf()},
               " has a gradient buffer of type ", own_buffer_.dtype(), ", not ", type,
               ". Replace or remove the buffer.");
  if (type != type_) finish_order();
  if (value_.defined()) value_ = value_.to(type);
  own_type_ = type;
  give_last_word(nullptr);
}

void LeafSum::set_buffer(const Tensor& buffer) {
  if (buffer.defined()) move_into(buffer);
  own_buffer_ = buffer.defined() ? alias(impl(buffer)) : Tensor();
  own_buffer_is_latest_ = true;
  refresh_settings();
}

LeafSum::Contents LeafSum::exchange(Contents other) {
  std::swap(value_, other.value);
  std::swap(ordered_, other.ordered);
  std::swap(changes, other.changes);
  std::swap(own_buffer_, other.own_buffer);
  std::swap(uses_flat_buffers_, other.uses_flat_buffers);
  refresh_settings();
  return other;
}

void LeafSum::follow(const char* op, SumPolicy& rules) {
  if (rules.buffer.defined() && std::ranges::count(speakers_, &rules) == 0) {
    own_buffer_is_latest_ = false;
  }
  give_last_word(&rules);
  ACCRUE_CHECK(type_ == rules.sum_type(*leaf_), op, ": ", Describe{leaf()},
               " has a gradient buffer of type ", type_, ", but the precision calls for ",
               rules.sum_type(*leaf_), ". Replace or remove the buffer.");
  if (value_.defined() && impl(value_).dtype != type_) finish_order();
  if (buffer_.defined()) return move_into(buffer_);
  if (value_.defined() && impl(value_).dtype != type_) value_ = value_.to(type_);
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
  const bool is_narrow = type_ != old_type && !holds(impl(value_).dtype, type_);
  if (!is_lent && !is_narrow) return;
  try {
    claim(value_);
    value_ = value_.detach().to(promote_types(value_.dtype(), type_), false, /*copy=*/true);
  } catch (const Error& error) {
    if (!is_lent) return;
    value_.reset();
    warn_without_throwing(
        {"Accumulator: the gradient of ", Describe{leaf()},
         " was dropped, because it could not be copied out of the buffer: ", error.what()});
  }
}

}  // namespace accrue::detail
