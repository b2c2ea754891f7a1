// Activations beyond those of unary.cpp.
#include "runtime/graph/recorder.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/pointwise.h"

namespace accrue {

using namespace detail;

namespace {

Tensor wide_operand(const char* op, const Tensor& x) {
  floating_impl(op, x);
  return widen(x);
}

/// `value` where x is positive, and value * slope elsewhere. It is linear in `value`.
Tensor leak(const Tensor& value, const Tensor& x, double slope) {
  const ScalarType type = value.dtype();
  Tensor out = map("leaky_relu", Op::Leak, type, type, impl(value), impl(x), Scalar(slope));
  if (Recorder rec{out, value}) {
    rec.attach("LeakyReluBackward0",
               [slope, saved = rec.save_constant(x)](const Tensor& grad, InputGrads& grads) {
                 grads[0] = leak(grad, grads.load(saved), slope);
               });
  }
  return out;
}

/// hardsigmoid in the type of `x`.
Tensor ramp(const Tensor& x) { return relu6(x + 3) / 6; }

}  // namespace

Tensor leaky_relu(const Tensor& x, const Scalar& negative_slope) {
  floating_impl("leaky_relu", x);
  return leak(x, x, negative_slope.toDouble());
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  const TensorImpl& self = floating_impl("prelu", x);
  const TensorImpl& slopes = floating_impl("prelu", weight);
  const std::int64_t channels = self.rank() > 1 ? self.sizes[1] : 1;
  ACCRUE_CHECK(slopes.dtype == self.dtype && slopes.rank() <= 1 &&
                   (slopes.count == 1 || slopes.count == channels),
               "prelu: the weight is ", Describe{weight}, ", but ", Describe{x},
               " takes one slope of its own type, or one for each of its ", channels, " channels.");
  Shape sizes(self.rank(), 1);
  if (self.rank() > 1) sizes[1] = slopes.count;
  return where(x > 0, x, x * weight.view(sizes));
}

Tensor elu(const Tensor& x, const Scalar& alpha, const Scalar& scale, const Scalar& input_scale) {
  const Tensor in = wide_operand("elu", x);
  const Tensor is_above = in > 0;
  const Tensor below = (where(is_above, 0, in) * input_scale).expm1() * alpha;
  return (where(is_above, in, below) * scale).to(x.dtype());
}

Tensor selu(const Tensor& x) {
  floating_impl("selu", x);
  return elu(x, 1.6732632423543772, 1.0507009873554805);
}

Tensor log_sigmoid(const Tensor& x) {
  const TensorImpl& self = floating_impl("log_sigmoid", x);
  Tensor out = map("log_sigmoid", Op::LogSigmoid, self.dtype, self.dtype, self);
  if (Recorder rec{out, x}) {
    rec.attach("LogSigmoidBackward0", [saved = rec.save(0)](const Tensor& grad, InputGrads& grads) {
      grads[0] = grad * sigmoid(-widen(grads.load(saved)));
    });
  }
  return out;
}

Tensor softplus(const Tensor& x, const Scalar& beta, const Scalar& threshold) {
  const Tensor in = wide_operand("softplus", x);
  const Tensor scaled = in * beta;
  return where(scaled > threshold, in, log_sigmoid(-scaled) / -beta.toDouble()).to(x.dtype());
}

Tensor mish(const Tensor& x) {
  const Tensor in = wide_operand("mish", x);
  return (in * tanh(-log_sigmoid(-in))).to(x.dtype());
}

Tensor relu6(const Tensor& x) { return hardtanh(x, 0, 6); }

Tensor hardsigmoid(const Tensor& x) { return ramp(wide_operand("hardsigmoid", x)).to(x.dtype()); }

Tensor hardswish(const Tensor& x) {
  const Tensor in = wide_operand("hardswish", x);
  return (in * ramp(in)).to(x.dtype());
}

Tensor glu(const Tensor& x, std::int64_t dim) {
  const TensorImpl& self = floating_impl("glu", x);
  ACCRUE_CHECK(self.rank() > 0 && self.sizes[wrap_dim("glu", dim, self.rank())] % 2 == 0,
               "glu: ", Describe{x}, " cannot be halved along dimension ", dim, ".");
  const std::vector<Tensor> halves = widen(x).chunk(2, dim);
  return (halves[0] * sigmoid(halves[1])).to(self.dtype);
}

}  // namespace accrue
