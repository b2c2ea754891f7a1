// The transpose of broadcasting.
#include <accrue/ops.h>

#include "runtime/tensor/tensor_impl.h"

namespace accrue {

Tensor Tensor::sum_to_size(IntArrayRef sizes) const {
  const detail::TensorImpl& self = detail::strided_impl("sum_to_size", *this);
  ACCRUE_CHECK(detail::broadcasts_to(sizes, self.sizes), "sum_to_size: shape ", sizes,
               " does not broadcast to the tensor's shape ", this->sizes(), ".");
  const std::size_t lead = self.rank() - sizes.size();
  detail::Shape dims;
  for (std::size_t d = 0; d < self.rank(); ++d) {
    if (d < lead || sizes[d - lead] != self.sizes[d]) dims.push_back(static_cast<std::int64_t>(d));
  }
  if (dims.empty()) return *this;
  const bool keepdim = dims.size() > lead;
  const Tensor total = sum(dims, keepdim);
  return keepdim && lead > 0 ? total.view(sizes) : total;
}

}  // namespace accrue
