// The rules for changing a tensor in place.
#pragma once

#include "runtime/graph/node.h"
#include "runtime/tensor/snapshot.h"

namespace accrue::detail {

void check_history_writable(const char* op, const Tensor& tensor, bool source_needs_grad);
[[noreturn]] void fail_self_overlap(const char* op, const Tensor& tensor);

/// A strided tensor that `op` is about to change. It is an error if that would make a gradient
/// wrong, or if the result would depend on the order of the writes.
inline TensorImpl& writable_impl(const char* op, const Tensor& tensor, const Tensor* source) {
  TensorImpl& self = strided_impl(op, tensor);
  if (!self.dense && overlaps_itself(self.sizes, self.strides)) fail_self_overlap(op, tensor);
  if (grad_mode && (self.wants_grad || self.base.defined() || self.view_kind != ViewKind::Plain)) {
    check_history_writable(op, tensor, source && needs_grad(*source));
  }
  before_write(self);
  return self;
}

}  // namespace accrue::detail
