// softmax and log_softmax.
#include "runtime/ops/softmax.h"

#include <utility>

#include "kernels/families/rows.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/rows.h"
#include "runtime/ops/wide.h"

namespace accrue {
namespace detail {
namespace {

Tensor swap_with_last(const Tensor& x, std::size_t dim) {
  const TensorImpl& self = impl(x);
  Shape sizes = self.sizes;
  Shape strides = self.strides;
  std::swap(sizes[dim], sizes.back());
  std::swap(strides[dim], strides.back());
  return alias(self, sizes, strides);
}

/// Runs a row kernel along `dim` of one or more tensors of equal sizes. The result is contiguous.
template <class... Others>
Tensor along(const char* op, Op kernel, std::size_t dim, ScalarType dtype,
             const kernel::Params& params, const Tensor& first, const Others&... others) {
  const TensorImpl& self = impl(first);
  if (dim + 1 < self.rank()) {
    const Tensor swapped = along(op, kernel, self.rank() - 1, dtype, params,
                                 swap_with_last(first, dim), swap_with_last(others, dim)...);
    return packed(op, swap_with_last(swapped, dim), dtype);
  }
  Tensor out = allocate(op, self.sizes, dtype, self.device);
  if (self.count == 0) return out;
  const std::int64_t length = self.rank() == 0 ? 1 : self.sizes.back();
  const Rows rows(self.count / length, length);
  launch(op, kernel, {rows(out)},
         {rows(packed(op, first, dtype)), rows(packed(op, others, dtype))...}, params);
  return out;
}

// A recorded pass uses a closed form here and in log_softmax. Only the result is saved, and going
// back from it through a composite takes several times the time and the memory.
Tensor softmax_gradient(const char* op, const Tensor& grad, const Tensor& result, std::size_t dim) {
  if (!grad_mode) return along(op, Op::SoftmaxGrad, dim, impl(result).dtype, {}, grad, result);
  const Tensor weighted = widen(grad) * result;
  return weighted - result * weighted.sum(static_cast<std::int64_t>(dim), true);
}

Tensor softmax_of(const char* op, const char* node, const Tensor& x, std::int64_t any_dim,
                  bool safe) {
  const TensorImpl& self = floating_impl(op, x);
  const std::size_t dim = wrap_dim(op, any_dim, self.rank());
  Tensor out =
      along(op, Op::Softmax, dim, self.dtype, kernel::SoftmaxParams{.zero_if_masked = safe}, x);
  if (Recorder rec{out, x}) {
    rec.attach(node, [result = rec.save_result(), op, dim](const Tensor& grad, InputGrads& grads) {
      grads[0] = softmax_gradient(op, grad, grads.load(result), dim);
    });
  }
  return out;
}

Tensor converted(const char* op, const Tensor& x, std::optional<ScalarType> type) {
  return x.to(type.value_or(strided_impl(op, x).dtype));
}

}  // namespace

Tensor log_softmax_gradient(const char* op, const Tensor& grad, const Tensor& result,
                            std::size_t dim) {
  if (!grad_mode) return along(op, Op::LogSoftmaxGrad, dim, impl(result).dtype, {}, grad, result);
  const Tensor wide = widen(grad);
  return wide - widen(result).exp() * wide.sum(static_cast<std::int64_t>(dim), true);
}

Tensor safe_softmax(const char* op, const Tensor& x) {
  return softmax_of(op, "SafeSoftmaxBackward0", x, -1, true);
}

}  // namespace detail

using namespace detail;

Tensor Tensor::softmax(std::int64_t dim, std::optional<ScalarType> type) const {
  return softmax_of("softmax", "SoftmaxBackward0", converted("softmax", *this, type), dim, false);
}

Tensor Tensor::log_softmax(std::int64_t dim, std::optional<ScalarType> type) const {
  static constexpr const char* kOp = "log_softmax";
  const Tensor x = converted(kOp, *this, type);
  const TensorImpl& self = floating_impl(kOp, x);
  const std::size_t row_dim = wrap_dim(kOp, dim, self.rank());
  Tensor out = along(kOp, Op::LogSoftmax, row_dim, self.dtype, {}, x);
  if (Recorder rec{out, x}) {
    rec.attach("LogSoftmaxBackward0",
               [result = rec.save_result(), row_dim](const Tensor& grad, InputGrads& grads) {
                 grads[0] = log_softmax_gradient(kOp, grad, grads.load(result), row_dim);
               });
  }
  return out;
}

}  // namespace accrue
