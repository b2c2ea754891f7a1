// Layer normalisation, and RMS norm, which is the same without centring.
#include "kernels/families/rows.h"
#include "runtime/graph/recorder.h"
#include "runtime/ops/composites.h"
#include "runtime/ops/differentiate.h"
#include "runtime/ops/rows.h"
#include "runtime/tensor/pointwise.h"

namespace accrue {

using namespace detail;

namespace {

struct Normalization {
  /// The rows of a tensor of `sizes`.
  Rows rows_of(IntArrayRef sizes) const {
    const std::size_t outer = sizes.size() - rank;
    return {product(sizes.slice(0, outer)), product(sizes.slice(outer))};
  }
  /// The kernels read each operand in its own type.
  Tensor contiguous(const Tensor& x) const {
    return x.defined() ? packed(op, x, impl(x).dtype) : x;
  }

  const char* op;
  bool centres;
  std::size_t rank;  ///< Of the normalized shape.
  double eps;
};

struct NormBackward {
  void operator()(const Tensor& grad, InputGrads& grads) const {
    const TensorImpl& like = impl(grad);
    const IntArrayRef shape = IntArrayRef(like.sizes).slice(like.rank() - norm.rank);
    const Tensor x = grads.load(input);
    const Tensor gain = grads.load(weight);
    if (grad_mode) {
      // No gradient depends on the bias, so it is not saved.
      const Tensor bias = grads.needs(2) ? zeros(shape, x.options()) : Tensor();
      return differentiate(grad, grads, {x, gain, bias}, [&](TensorList in) {
        return composite::layer_norm(in[0], norm.rank, in[1], in[2], norm.eps, norm.centres);
      });
    }

    if (grads.needs(0)) grads[0] = allocate(norm.op, like.sizes, like.dtype, like.device);
    for (const std::size_t i : {1, 2}) {
      if (!grads.needs(i) || grads.keeps_order()) continue;
      const bool is_wide = has_wide_parameter || grads.wants_wider(i, like.dtype);
      grads[i] =
          allocate(norm.op, shape, is_wide ? compute_type(like.dtype) : like.dtype, like.device);
    }
    const Rows rows = norm.rows_of(like.sizes);
    launch(norm.op, Op::LayerNormGrad,
           {rows(grads[0]), flat_operand(grads[1]), flat_operand(grads[2])},
           {rows(norm.contiguous(grad)), rows(norm.contiguous(x)), operand(grads.load(mean)),
            operand(grads.load(inverse_deviation)), flat_operand(norm.contiguous(gain))});
    if (!grads.keeps_order()) return;
    if (grads.needs(1)) grads[1] = weight_terms(grad, x, grads);
    if (grads.needs(2)) grads[2] = grad;
  }

  /// Each row's share of the weight's gradient.
  Tensor weight_terms(const Tensor& grad, const Tensor& x, const InputGrads& grads) const {
    Shape sizes = impl(x).sizes;
    std::fill(sizes.end() - norm.rank, sizes.end(), 1);
    const ScalarType wide = compute_type(x.dtype());
    Tensor terms = allocate(norm.op, x.sizes(), wide, x.device());
    const TensorImpl& out = impl(terms);
    if (norm.centres) {
      map_into(norm.op, Op::Add, out, wide, impl(x), impl(grads.load(mean).view(sizes)),
               Scalar(-1.0));
    }
    map_into(norm.op, Op::Mul, out, wide, norm.centres ? out : impl(x),
             impl(grads.load(inverse_deviation).view(sizes)));
    map_into(norm.op, Op::Mul, out, wide, out, impl(grad));
    return terms;
  }

  SavedTensor input, weight, mean, inverse_deviation;
  Normalization norm;
  bool has_wide_parameter;
};

void check_norm_operands(const char* op, const Tensor& x, IntArrayRef shape, const Tensor& weight,
                         const Tensor& bias) {
  const TensorImpl& self = floating_impl(op, x);
  const std::size_t rank = shape.size();
  ACCRUE_CHECK(rank > 0, op, ": the normalized shape is []. It needs at least one size.");
  ACCRUE_CHECK(rank <= self.rank() && IntArrayRef(self.sizes).slice(self.rank() - rank) == shape,
               op, ": the sizes of ", Describe{x}, " do not end in the normalized shape ", shape,
               ".");
  for (const Tensor* parameter : {&weight, &bias}) {
    if (!parameter->defined()) continue;
    const char* name = parameter == &weight ? "weight" : "bias";
    const TensorImpl& given = strided_impl(op, *parameter);
    ACCRUE_CHECK(shape == given.sizes, op, ": the ", name, " is ", Describe{*parameter},
                 ", but the normalized shape is ", shape, ".");
    ACCRUE_CHECK(given.dtype == self.dtype || given.dtype == compute_type(self.dtype), op, ": the ",
                 name, " is ", Describe{*parameter}, ", but the input is ", Describe{x},
                 ". Convert one of them.");
  }
}

Tensor normalize(const Normalization& norm, const Tensor& x, IntArrayRef shape,
                 const Tensor& weight, const Tensor& bias) {
  check_norm_operands(norm.op, x, shape, weight, bias);
  const TensorImpl& self = impl(x);
  const Rows rows = norm.rows_of(self.sizes);
  const auto statistic = [&] {
    return allocate(norm.op, rows.count(), compute_type(self.dtype), self.device);
  };
  Tensor out = allocate(norm.op, self.sizes, self.dtype, self.device);
  const Tensor mean = norm.centres ? statistic() : Tensor();
  const Tensor inverse = statistic();
  launch(norm.op, Op::LayerNorm, {rows(out), operand(mean), operand(inverse)},
         {rows(norm.contiguous(x)), flat_operand(norm.contiguous(weight)),
          flat_operand(norm.contiguous(bias))},
         kernel::LayerNormParams{.epsilon = norm.eps});
  if (Recorder rec{out, x, weight, bias}) {
    const auto is_wide = [&](const Tensor& t) {
      return t.defined() && impl(t).dtype != self.dtype;
    };
    // With wide parameters, the program may change a half-precision input afterwards.
    const bool mixed = is_wide(weight) || is_wide(bias);
    const auto save = [&](std::uint32_t i) {
      return mixed ? rec.snapshot(norm.op, i) : rec.save(i);
    };
    rec.attach(norm.centres ? "NativeLayerNormBackward0" : "RmsNormBackward0",
               NormBackward{save(0), weight.defined() ? save(1) : SavedTensor(),
                            rec.save_constant(mean), rec.save_constant(inverse), norm, mixed});
  }
  return out;
}

}  // namespace

Tensor layer_norm(const Tensor& x, IntArrayRef normalized_shape,
                  const std::optional<Tensor>& weight, const std::optional<Tensor>& bias,
                  double eps, bool /*cudnn_enable*/) {
  return normalize({"layer_norm", true, normalized_shape.size(), eps}, x, normalized_shape,
                   weight.value_or(Tensor()), bias.value_or(Tensor()));
}

Tensor rms_norm(const Tensor& x, IntArrayRef normalized_shape, const std::optional<Tensor>& weight,
                std::optional<double> eps) {
  const double least = floating_impl("rms_norm", x).dtype == kFloat64 ? 0x1p-52 : 0x1p-23;
  return normalize({"rms_norm", false, normalized_shape.size(), eps.value_or(least)}, x,
                   normalized_shape, weight.value_or(Tensor()), {});
}

}  // namespace accrue
