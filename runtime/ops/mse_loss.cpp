// The squared-error loss.
#include <algorithm>

#include "runtime/graph/recorder.h"
#include "runtime/ops/loss.h"
#include "runtime/ops/reduced_dims.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/pointwise.h"

namespace accrue {

using namespace detail;

Tensor mse_loss(const Tensor& input, const Tensor& target, std::int64_t reduction) {
  static constexpr const char* kOp = "mse_loss";
  const TensorImpl& a = strided_impl(kOp, input);
  const TensorImpl& b = strided_impl(kOp, target);
  const ScalarType type = result_type(a, b);
  ACCRUE_CHECK(isFloatingType(type), "mse_loss: the input is ", Describe{input}, " and the target ",
               Describe{target}, ". One of them must be of a floating type.");
  check_reduction(kOp, reduction);

  const ScalarType wide = compute_type(type);
  const Tensor squares = map(kOp, Op::Add, wide, wide, a, b, Scalar(-1.0));
  const TensorImpl& each = impl(squares);
  map_into(kOp, Op::Mul, each, wide, each, each);
  const double divisor = reduction == Reduction::Mean ? static_cast<double>(each.count) : 1;
  Tensor out = reduction == Reduction::None
                   ? squares.to(type)
                   : ReducedDims(kOp, each.sizes).sum(kOp, each, type, divisor);

  if (Recorder rec{out, input, target}) {
    rec.attach("MseLossBackward0", [x = rec.save(0), y = rec.save(1), wide, divisor](
                                       const Tensor& grad, InputGrads& grads) {
      Tensor slope = (grads.load(x).to(wide) - grads.load(y).to(wide)) *
                     (widen(grad) * (2 / std::max(divisor, 1.0)));
      if (grads.needs(1)) grads[1] = -slope;
      if (grads.needs(0)) grads[0] = std::move(slope);
    });
  }
  return out;
}

}  // namespace accrue
