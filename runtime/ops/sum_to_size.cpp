// The transpose of broadcasting.
#include <accrue/ops.h>

#include "runtime/ops/internal.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {

Tensor detail::sum_to_size(const Tensor& x, IntArrayRef sizes, std::optional<ScalarType> type) {
  const TensorImpl& self = strided_impl("sum_to_size", x);
  ACCRUE_CHECK(broadcasts_to(sizes, self.sizes), "sum_to_size: shape ", sizes,
               " does not broadcast to the tensor's shape ", x.sizes(), ".");
  const std::size_t lead = self.rank() - sizes.size();
  Shape dims;
  for (std::size_t d = 0; d < self.rank(); ++d) {
    if (d < lead || sizes[d - lead] != self.sizes[d]) dims.push_back(static_cast<std::int64_t>(d));
  }
  if (dims.empty()) return x;
  const bool keepdim = dims.size() > lead;
  const Tensor total = x.sum(dims, keepdim, type);
  return keepdim && lead > 0 ? total.view(sizes) : total;
}

Tensor Tensor::sum_to_size(IntArrayRef sizes) const {
  return detail::sum_to_size(*this, sizes, std::nullopt);
}

}  // namespace accrue
