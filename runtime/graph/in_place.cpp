#include "runtime/graph/in_place.h"

#include "runtime/graph/view.h"

namespace accrue::detail {

void fail_self_overlap(const char* op, const Tensor& tensor) {
  fail({op, ": elements of ", Describe{tensor}, " with strides ", tensor.strides(),
        " share memory, so it cannot be written. Clone it first."});
}

void check_history_writable(const char* op, const Tensor& tensor, bool source_needs_grad) {
  TensorImpl& self = refresh_view(tensor);
  ACCRUE_CHECK(!self.wants_grad, op, ": ", Describe{tensor},
               " is a leaf that requires grad, and cannot be changed in place. Use a NoGradGuard, "
               "or the out-of-place operation.");
  ACCRUE_CHECK(!self.base.defined() || !impl(self.base).wants_grad, op, ": ", Describe{tensor},
               " is a view of ", Describe{self.base},
               ", a leaf that requires grad, and cannot be changed in place. Use a NoGradGuard, or "
               "the out-of-place operation.");
  // A view of a temporary, as in (a * b).view(n), has no other tensor to keep in step.
  if (self.base.use_count() == 1 && impl(self.base).view_kind == ViewKind::Plain &&
      (self.view_kind == ViewKind::Plain || self.view_kind == ViewKind::NoGrad)) {
    unlink_view(self, ViewKind::Plain);
  }
  if (!source_needs_grad && !self.grad_fn && !needs_grad(self.base)) return;
  constexpr const char* kOrigins[] = {"",
                                      "is one of the views that split or chunk returned",
                                      "is a view that was made with grad mode off",
                                      "shares memory that a custom Function returned",
                                      "holds the values of a sparse tensor",
                                      "is a view of a tensor that set_data has since changed"};
  ACCRUE_CHECK(self.view_kind == ViewKind::Plain, op, ": ", Describe{tensor}, " ",
               kOrigins[static_cast<int>(self.view_kind)],
               ", and cannot be changed in place while gradients are recorded. Clone it first.");
  if (!self.base.defined()) return;
  const TensorImpl& base = impl(self.base);
  if (!base.dense && overlaps_itself(base.sizes, base.strides)) fail_self_overlap(op, self.base);
}

}  // namespace accrue::detail
