// softmax and log_softmax.
#include "runtime/ops/softmax.h"

#include <cmath>
#include <utility>

#include "kernels/families/rows.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"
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

// Only the result is saved. The gradient is the same at every input that has that result, and the
// result's logarithm is one.
void softmax_backward(const char* op, const Tensor& grad, const Tensor& result, std::size_t dim,
                      InputGrads& grads) {
  if (!grad_mode) {
    grads[0] = along(op, Op::SoftmaxGrad, dim, impl(result).dtype, {}, grad, result);
    return;
  }
  // log() is kept from the zeros, where its own gradient is not finite.
  const Tensor masked = result == 0;
  const Tensor positive = where(masked, 1, widen(result));
  // It is differentiated at 1, since its higher derivatives overflow at a subnormal result.
  const Tensor fixed = positive.detach();
  const Tensor x = where(masked, -HUGE_VAL, log(fixed) + log(positive / fixed));
  differentiate(grad, grads, x, [&](TensorList in) {
    return composite::softmax(in[0], static_cast<std::int64_t>(dim), true);
  });
}

Tensor softmax_of(const char* op, const char* node, const Tensor& x, std::int64_t any_dim,
                  bool safe) {
  const TensorImpl& self = floating_impl(op, x);
  const std::size_t dim = wrap_dim(op, any_dim, self.rank());
  Tensor out =
      along(op, Op::Softmax, dim, self.dtype, kernel::SoftmaxParams{.zero_if_masked = safe}, x);
  if (Recorder rec{out, x}) {
    rec.attach(node, [result = rec.save_result(), op, dim](const Tensor& grad, InputGrads& grads) {
      softmax_backward(op, grad, grads.load(result), dim, grads);
    });
  }
  return out;
}

Tensor converted(const char* op, const Tensor& x, std::optional<ScalarType> type) {
  return x.to(type.value_or(strided_impl(op, x).dtype));
}

}  // namespace

Tensor log_softmax_values(const char* op, const Tensor& x, std::size_t dim, ScalarType dtype) {
  return along(op, Op::LogSoftmax, dim, dtype, {}, x);
}

// As for softmax, the result stands in for the input.
void log_softmax_backward(const char* op, const Tensor& grad, const Tensor& result, std::size_t dim,
                          InputGrads& grads) {
  if (!grad_mode) {
    grads[0] = along(op, Op::LogSoftmaxGrad, dim, impl(result).dtype, {}, grad, result);
    return;
  }
  differentiate(grad, grads, result, [&](TensorList in) {
    return composite::log_softmax(in[0], static_cast<std::int64_t>(dim));
  });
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
  Tensor out = log_softmax_values(kOp, x, row_dim, self.dtype);
  if (Recorder rec{out, x}) {
    rec.attach("LogSoftmaxBackward0",
               [result = rec.save_result(), row_dim](const Tensor& grad, InputGrads& grads) {
                 log_softmax_backward(kOp, grad, grads.load(result), row_dim, grads);
               });
  }
  return out;
}

}  // namespace accrue
