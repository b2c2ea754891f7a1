// Running sums and products. Both are cases of y[i] = a[i] * y[i - 1] + b[i], whose gradient is
// such a recurrence again, in the other direction. No derivative divides, so zeros need no care.
#include <accrue/ops.h>

#include "kernels/families/lines.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/lines.h"

namespace accrue {

using namespace detail;

namespace {

struct Scan {
  /// Either operand may be undefined.
  Tensor operator()(const Tensor& factors, const Tensor& terms) const {
    const TensorImpl& like = impl(terms.defined() ? terms : factors);
    Tensor out = allocate(op, like.sizes, like.dtype, like.device);
    launch(op, Op::Scan, {operand(as_lines(op, out, dim))},
           {operand(as_lines(op, factors, dim)), operand(as_lines(op, terms, dim))},
           kernel::ScanParams{reverse});
    if (Recorder rec{out, factors, terms}) {
      rec.attach(
          factors.defined() ? "CumprodBackward0" : "CumsumBackward0",
          [forward = *this, start = terms.defined() ? 0 : 1, a = rec.save_if(factors.defined(), 0),
           y = rec.needs(0) ? rec.save_result() : SavedTensor()](const Tensor& grad,
                                                                 InputGrads& grads) {
            const Scan back{forward.op, forward.dim, !forward.reverse};
            const Tensor total = back(back.previous(grads.load(a), 0), grad);
            if (grads.needs(0)) grads[0] = total * forward.previous(grads.load(y), start);
            if (grads.needs(1)) grads[1] = total;
          });
    }
    return out;
  }

  /// For each element, the one that the scan meets before it, or `first`.
  Tensor previous(const Tensor& x, int first) const {
    if (!x.defined() || x.numel() == 0) return x;
    if (x.dim() == 0) return full_like(x, first);
    const Tensor edge = full_like(x.narrow(dim, 0, 1), first);
    return reverse ? cat({x.slice(dim, 1), edge}, dim) : cat({edge, x.slice(dim, 0, -1)}, dim);
  }

  const char* op;
  std::size_t dim;
  bool reverse = false;
};

Tensor run_scan(const char* op, const Tensor& x, std::int64_t dim, std::optional<ScalarType> asked,
                bool multiplies) {
  const TensorImpl& self = strided_impl(op, x);
  const Scan scan{op, wrap_dim(op, dim, self.rank())};
  const ScalarType type = asked.value_or(isFloatingType(self.dtype) ? self.dtype : kInt64);
  ACCRUE_CHECK(type != kBool, op, ": the result cannot be of type bool.");
  const Tensor wide = x.to(type).to(compute_type(type));
  return (multiplies ? scan(wide, {}) : scan({}, wide)).to(type);
}

}  // namespace

Tensor Tensor::cumsum(std::int64_t dim, std::optional<ScalarType> type) const {
  return run_scan("cumsum", *this, dim, type, false);
}

Tensor Tensor::cumprod(std::int64_t dim, std::optional<ScalarType> type) const {
  return run_scan("cumprod", *this, dim, type, true);
}

}  // namespace accrue
