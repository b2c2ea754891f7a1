// What `zero_grad` does to one parameter.
#include "runtime/engine/clear_grad.h"

#include "runtime/graph/grad_state.h"
#include "runtime/tensor/launch.h"

namespace accrue::detail {

void clear_grad(const Tensor& parameter, bool set_to_none) {
  constexpr const char* kOp = "zero_grad";
  Tensor& gradient = parameter.mutable_grad();
  if (set_to_none || !gradient.defined()) return gradient.reset();

  if (const TensorImpl& old = impl(gradient); old.sparse) {
    Shape no_rows = old.sizes;
    no_rows[0] = 0;
    gradient = make_sparse(kOp, old.sizes, allocate(kOp, {0}, kInt64, old.device),
                           allocate(kOp, no_rows, old.dtype, old.device), true);
    return;
  }
  if (const Tensor& buffer = find_grad_state(impl(parameter))->buffer;
      buffer.defined() && !gradient.is_alias_of(buffer)) {
    gradient = alias(impl(buffer));
  }
  if (gradient.requires_grad()) gradient = gradient.detach();
  if (const TensorImpl& old = impl(gradient);
      !old.dense && overlaps_itself(old.sizes, old.strides)) {
    gradient = allocate_like(kOp, impl(parameter), old.dtype);
  }
  fill(kOp, gradient, 0);
  impl(gradient).storage->bump_version();
}

}  // namespace accrue::detail
