// A sum in a split-invariant window. `value_` is then the total of an OrderedSum.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/snapshot.h"
#include "runtime/tensor/stream_use.h"

namespace accrue::detail {

/// Readies the total for a write.
void LeafSum::open_total() {
  hide_preview();
  if (!ordered_) {
    // Only the program, from a hook, can have put a value there.
    const Tensor given = value_.defined() ? value_.to_dense().clone() : Tensor();
    start_with(given.defined() ? new_memory().copy_(given) : new_memory());
    ordered_ = std::make_unique<OrderedSum>(/*is_blank=*/!given.defined());
  }
  before_write(impl(value_));
  claim(value_);
  impl(value_).storage->bump_version();
}

bool LeafSum::add_in_order(std::optional<std::size_t>& use, const Contribution& contribution,
                           IntArrayRef sizes) {
  const NoGradGuard no_grad;
  const std::lock_guard lock(mutex_);
  open_total();
  if (!use) use = ordered_->next_use();
  report({Action::Fused, "the window sums in the order of the samples"});
  return ordered_->add(*use, contribution, sizes, value_);
}

void LeafSum::finish_order() {
  hide_preview();
  if (!ordered_) return;
  const NoGradGuard no_grad;
  open_total();
  std::exchange(ordered_, nullptr)->add_rest(value_);
}

// Adding the rest to the total itself would change later bits.
void LeafSum::show_preview() {
  const NoGradGuard no_grad;
  const std::lock_guard lock(mutex_);
  if (ordered_->hidden.defined()) return;
  claim(value_);
  Tensor whole = value_.clone();
  ordered_->add_rest(whole);
  ordered_->shown = Revision::of(whole);
  ordered_->hidden = std::exchange(value_, std::move(whole));
}

// If the program has changed the copy, that is the sum from now on.
void LeafSum::hide_preview() {
  if (!ordered_ || !ordered_->hidden.defined()) return;
  if (Revision::of(value_) != ordered_->shown) return ordered_.reset();
  value_ = std::exchange(ordered_->hidden, {});
}

}  // namespace accrue::detail
