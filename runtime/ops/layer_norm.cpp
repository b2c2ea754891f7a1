// Layer normalisation.
#include "kernels/families/rows.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"
#include "runtime/ops/rows.h"
#include "runtime/ops/wide.h"

namespace accrue {

using namespace detail;

namespace {

constexpr const char* kLayerNorm = "layer_norm";

/// The rows of a tensor of `sizes` whose last `rank` dimensions are normalised.
Rows rows_of(IntArrayRef sizes, std::size_t rank) {
  const std::size_t outer = sizes.size() - rank;
  return {product(sizes.slice(0, outer)), product(sizes.slice(outer))};
}

void check_parameter(const char* name, const Tensor& parameter, const Tensor& x,
                     IntArrayRef shape) {
  if (!parameter.defined()) return;
  const TensorImpl& self = strided_impl(kLayerNorm, parameter);
  ACCRUE_CHECK(shape == self.sizes, "layer_norm: the ", name, " is ", Describe{parameter},
               ", but the normalized shape is ", shape, ".");
  ACCRUE_CHECK(self.dtype == impl(x).dtype || self.dtype == compute_type(impl(x).dtype),
               "layer_norm: the ", name, " is ", Describe{parameter}, ", but the input is ",
               Describe{x}, ". Convert one of them.");
}

struct Backward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const TensorImpl& like = impl(grad);
    const IntArrayRef shape = IntArrayRef(like.sizes).slice(like.rank() - rank);
    const Tensor x = grads.load(input);
    const Tensor gain = grads.load(weight);
    if (grad_mode) {
      // No gradient depends on the bias, so it is not saved.
      const Tensor bias = grads.needs(2) ? zeros(shape, x.options()) : Tensor();
      return differentiate(grad, grads, {x, gain, bias}, [&](TensorList in) {
        return composite::layer_norm(in[0], rank, in[1], in[2], eps);
      });
    }

    const auto wants_wider = [&](std::size_t i) {
      return grads.needs(i) && grads.wants_wider(i, like.dtype);
    };
    const ScalarType type =
        wants_wider(1) || wants_wider(2) ? compute_type(like.dtype) : like.dtype;
    for (std::size_t i = 0; i < 3; ++i) {
      if (!grads.needs(i)) continue;
      grads[i] = allocate(kLayerNorm, i == 0 ? IntArrayRef(like.sizes) : shape, type, like.device);
    }
    const Rows rows = rows_of(like.sizes, rank);
    launch(kLayerNorm, Op::LayerNormGrad,
           {rows(grads[0]), flat_operand(grads[1]), flat_operand(grads[2])},
           {rows(packed(kLayerNorm, grad, type)), rows(packed(kLayerNorm, x, type)),
            operand(grads.load(mean)), operand(grads.load(inverse_deviation)),
            flat_operand(packed(kLayerNorm, gain, type))});
  }

  SavedTensor input, weight, mean, inverse_deviation;
  std::size_t rank;
  double eps;
};

/// All operands have one type.
Tensor normalize(const Tensor& x, std::size_t rank, const Tensor& weight, const Tensor& bias,
                 double eps) {
  const TensorImpl& self = impl(x);
  const Rows rows = rows_of(self.sizes, rank);
  Tensor out = allocate(kLayerNorm, self.sizes, self.dtype, self.device);
  const Tensor mean = allocate(kLayerNorm, rows.count(), compute_type(self.dtype), self.device);
  const Tensor inverse = allocate(kLayerNorm, rows.count(), compute_type(self.dtype), self.device);
  launch(kLayerNorm, Op::LayerNorm, {rows(out), operand(mean), operand(inverse)},
         {rows(packed(kLayerNorm, x, self.dtype)),
          flat_operand(packed(kLayerNorm, weight, self.dtype)),
          flat_operand(packed(kLayerNorm, bias, self.dtype))},
         kernel::LayerNormParams{.epsilon = eps});
  if (Recorder rec{out, x, weight, bias}) {
    rec.attach("NativeLayerNormBackward0",
               Backward{rec.save(0), rec.save_if(weight.defined(), 1), rec.save_constant(mean),
                        rec.save_constant(inverse), rank, eps});
  }
  return out;
}

}  // namespace

Tensor layer_norm(const Tensor& x, IntArrayRef normalized_shape,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  double eps, bool /*cudnn_enable*/) {
  const TensorImpl& self = floating_impl(kLayerNorm, x);
  const std::size_t rank = normalized_shape.size();
  ACCRUE_CHECK(rank > 0, "layer_norm: the normalized shape is []. It needs at least one size.");
  ACCRUE_CHECK(
      rank <= self.rank() && IntArrayRef(self.sizes).slice(self.rank() - rank) == normalized_shape,
      "layer_norm: the sizes of ", Describe{x}, " do not end in the normalized shape ",
      normalized_shape, ".");
  const Tensor gain = weight.value_or(Tensor());
  const Tensor shift = bias.value_or(Tensor());
  check_parameter("weight", gain, x, normalized_shape);
  check_parameter("bias", shift, x, normalized_shape);

  const auto is_wider = [&](const Tensor& t) { return t.defined() && impl(t).dtype != self.dtype; };
  if (!is_wider(gain) && !is_wider(shift)) return normalize(x, rank, gain, shift, eps);
  const auto wide = [](const Tensor& t) { return t.defined() ? widen(t) : t; };
  return normalize(widen(x), rank, wide(gain), wide(shift), eps).to(self.dtype);
}

}  // namespace accrue
