#include "runtime/graph/in_place.h"

namespace accrue::detail {

void fail_self_overlap(const char* op, const Tensor& tensor) {
  fail({op, ": elements of ", Describe{tensor}, " with strides ", tensor.strides(),
        " share memory, so it cannot be written. Clone it first."});
}

void check_history_writable(const char* op, const Tensor& tensor, bool source_needs_grad) {
  const TensorImpl& self = impl(tensor);
  ACCRUE_CHECK(!self.wants_grad, op, ": ", Describe{tensor},
               " is a leaf that requires grad, and cannot be changed in place. Use a NoGradGuard, "
               "or the out-of-place operation.");
  if (!self.base.defined()) return;
  const TensorImpl& base = impl(self.base);
  ACCRUE_CHECK(!base.wants_grad, op, ": ", Describe{tensor}, " is a view of ", Describe{self.base},
               ", a leaf that requires grad, and cannot be changed in place. Use a NoGradGuard, or "
               "the out-of-place operation.");
  if (!source_needs_grad && !base.grad_fn && !self.grad_fn) return;
  constexpr const char* kOrigins[] = {"", "is one of the views that split or chunk returned",
                                      "is a view that was made with grad mode off",
                                      "is a view that a custom Function returned"};
  ACCRUE_CHECK(self.view_kind == ViewKind::Plain, op, ": ", Describe{tensor}, " ",
               kOrigins[static_cast<int>(self.view_kind)],
               ", and cannot be changed in place while gradients are recorded. Clone it first.");
  if (!base.dense && overlaps_itself(base.sizes, base.strides)) fail_self_overlap(op, self.base);
}

}  // namespace accrue::detail
