// Broadcasting, as a sum to which only rank 0 adds anything.
#include <accrue/grad_mode.h>
#include <accrue/ops.h>

#include "runtime/tensor/launch.h"
#include "runtime/train/agreement.h"

namespace accrue {

using namespace detail;

namespace {

/// A contiguous int64 tensor on the CPU as pairs of int32, which a float64 holds exactly.
Tensor halves_of(const Tensor& integers) {
  return from_blob(integers.data_ptr(), {2 * integers.numel()}, kInt32);
}

}  // namespace

void broadcast(ProcessGroup& group, TensorList tensors) {
  constexpr const char* kOp = "broadcast";
  const NoGradGuard no_grad;
  Agreement agreement;
  agreement.add("the number of tensors", {tensors.size()});
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const TensorImpl& each = strided_impl(kOp, tensors[i]);
    agreement.add("the sizes of a tensor", {each.sizes, " for tensor ", i});
    agreement.add("the type of a tensor", {each.dtype, " for tensor ", i});
  }
  agreement.check(kOp, group);

  std::vector<Tensor> sums;
  for (const Tensor& each : tensors) {
    const bool is_real = each.is_floating_point();
    const Tensor whole = is_real ? each : empty(each.sizes(), kInt64).copy_(each);
    const Tensor values = is_real ? each : halves_of(whole);
    const ScalarType type = is_real ? compute_type(each.dtype()) : kFloat64;
    // Adding -0 changes no number, not even the sign of a zero.
    sums.push_back(full(values.sizes(), -0.0, dtype(type).device(group.device())));
    if (group.rank() == 0) sums.back().copy_(values);
  }
  for (const Tensor& each : sums) group.start_sum(each);
  group.finish();
  for (std::size_t i = 0; i < sums.size(); ++i) {
    const bool is_real = tensors[i].is_floating_point();
    const Tensor whole = is_real ? sums[i] : empty(tensors[i].sizes(), kInt64);
    if (!is_real) halves_of(whole).copy_(sums[i]);
    tensors[i].copy_(whole);
  }
}

}  // namespace accrue
