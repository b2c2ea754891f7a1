#include "runtime/engine/validate.h"

#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include "runtime/ops/internal.h"
#include "runtime/tensor/promotion.h"

namespace accrue::detail {

void conform_gradient(const Node* producer, std::size_t index, const InputMetadata& expected,
                      Tensor& grad) {
  const auto culprit = [&] {
    return producer ? concat({name_of(*producer), " returned an invalid gradient at index ", index})
                    : concat({"seed ", index, " is an invalid gradient"});
  };
  const Device device = expected.stream.device();
  ACCRUE_CHECK(broadcasts_to(expected.sizes, grad.sizes()), "backward: ", culprit(), ": got ",
               grad.sizes(), ", but expected a shape compatible with ", expected.sizes, ".");
  if (grad.sizes() != expected.sizes) {
    // The sum is rounded only to the type in which it is wanted.
    const ScalarType type = promote_types(grad.dtype(), expected.dtype);
    grad = sum_to_size(grad.to_dense(), expected.sizes, type);
  }
  ACCRUE_CHECK(grad.device() == device || grad.dim() == 0, "backward: ", culprit(),
               ": expected device ", device, ", but got ", grad.device(), ".");
  grad = grad.to(device, expected.dtype);
}

void check_for_nan(const Node& producer, std::size_t index, const Tensor& grad) {
  if (!grad.defined()) return;
  const NoGradGuard no_grad;
  ACCRUE_CHECK(!(grad.is_sparse() ? grad._values() : grad).isnan().any().item<bool>(),
               "backward: ", name_of(producer), " returned NaN values in its output ", index, ", ",
               Describe{grad}, ".");
}

}  // namespace accrue::detail
