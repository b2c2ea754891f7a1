#include "runtime/ops/require.h"

#include "runtime/ops/internal.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue {

void detail::require_all(const char* complaint, const Tensor& holds, const Tensor& values) {
  const Tensor all = holds.all();
  if (!all.is_cpu()) {
    pick(complaint, all.view({1, 1}), all.logical_not().to(kInt64).view({1}));
    return;
  }
  if (all.item<bool>()) return;
  const auto first = holds.logical_not().to(kUInt8).argmax().item<std::int64_t>();
  fail({complaint, ". Element ", first, " of ", Describe{values}, " is ",
        values.detach().flatten()[first].item(), "."});
}

}  // namespace accrue
