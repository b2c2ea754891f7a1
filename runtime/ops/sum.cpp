// Sums and means.
#include "runtime/graph/recorder.h"
#include "runtime/ops/reduced_dims.h"
#include "runtime/tensor/promotion.h"

namespace accrue {
namespace detail {
namespace {

/// The sum of `x` over `divisor`, with each element taken as a `type` first.
Tensor scaled_sum(const char* op, const char* node, const Tensor& x, ReducedDims over,
                  ScalarType type, double divisor) {
  const TensorImpl& self = impl(x);
  const bool narrows = promote_types(self.dtype, type) != type;
  Tensor out = narrows ? over.sum(op, impl(duplicate(op, x, type)), type, divisor)
                       : over.sum(op, self, type, divisor);
  if (Recorder rec{out, x}) {
    rec.attach(node, [over = std::move(over), divisor](const Tensor& grad, InputGrads& grads) {
      // The mean of nothing has an empty gradient, whose own gradient must not be 0 / 0.
      grads[0] = divisor <= 1 ? over.spread(grad) : over.spread(grad / divisor);
    });
  }
  return out;
}

Tensor sum_of(const char* node, const Tensor& x, IntArrayRef dims, bool keepdim,
              std::optional<ScalarType> type) {
  const TensorImpl& self = strided_impl("sum", x);
  return scaled_sum("sum", node, x, {"sum", self.sizes, dims, keepdim},
                    type.value_or(isFloatingType(self.dtype) ? self.dtype : kInt64), 1);
}

Tensor mean_of(const char* node, const Tensor& x, IntArrayRef dims, bool keepdim,
               std::optional<ScalarType> type) {
  const TensorImpl& self = strided_impl("mean", x);
  const ScalarType result = type.value_or(self.dtype);
  ACCRUE_CHECK(isFloatingType(result), "mean: the mean of ", Describe{x}, " cannot be of type ",
               result, ". Pass a floating type.");
  ReducedDims over("mean", self.sizes, dims, keepdim);
  const auto length = static_cast<double>(over.length());
  return scaled_sum("mean", node, x, std::move(over), result, length);
}

}  // namespace
}  // namespace detail

Tensor Tensor::sum(std::optional<ScalarType> type) const {
  return detail::sum_of("SumBackward0", *this, {}, false, type);
}

Tensor Tensor::sum(IntArrayRef dims, bool keepdim, std::optional<ScalarType> type) const {
  return detail::sum_of("SumBackward1", *this, dims, keepdim, type);
}

Tensor Tensor::mean(std::optional<ScalarType> type) const {
  return detail::mean_of("MeanBackward0", *this, {}, false, type);
}

Tensor Tensor::mean(IntArrayRef dims, bool keepdim, std::optional<ScalarType> type) const {
  return detail::mean_of("MeanBackward1", *this, dims, keepdim, type);
}

}  // namespace accrue
