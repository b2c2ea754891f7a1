// Convolutions. All of them come down to the three products of a Convolver, whose gradients are
// those products again.
#include <accrue/ops.h>

#include <algorithm>

#include "runtime/graph/recorder.h"
#include "runtime/ops/convolver.h"
#include "runtime/ops/wide.h"
#include "runtime/tensor/matrix.h"

namespace accrue {

using namespace detail;

namespace {

/// Kernels count positions in 32 bits.
constexpr std::int64_t kLongestSide = std::int64_t{1} << 30;

Tensor convolve(const Convolver& conv, bool transposed, const Tensor& input, const Tensor& weight,
                const Tensor& bias, IntArrayRef sizes);

Tensor weight_gradient(const Convolver& conv, const Tensor& x, const Tensor& y, IntArrayRef sizes,
                       ScalarType type) {
  Tensor out = allocate(conv.op, sizes, type, x.device());
  conv.weight_grad(out, x, y, /*add=*/false);
  if (Recorder rec{out, x, y}) {
    rec.attach("ConvolutionBackwardBackward0",
               [conv, x = rec.save(0), y = rec.save(1)](const Tensor& grad, InputGrads& grads) {
                 const Tensor first = grads.load(x), second = grads.load(y);
                 if (grads.needs(0))
                   grads[0] = convolve(conv, true, second, grad, {}, first.sizes());
                 if (grads.needs(1))
                   grads[1] = convolve(conv, false, first, grad, {}, second.sizes());
               });
  }
  return out;
}

struct ConvolutionBackward {
  void operator()(const Tensor& given, InputGrads& grads) const {
    const Tensor grad = given.contiguous();
    if (grads.needs(0)) {
      grads[0] = convolve(conv, !transposed, grad, grads.load(weight), {}, input_sizes);
    }
    if (grads.needs(1)) {
      const Tensor in = grads.load(input);
      const Tensor& x = transposed ? grad : in;
      const Tensor& y = transposed ? in : grad;
      grads.keeps_order() ? give_by_sample(x, y, grads) : give_weight(grad, x, y, grads);
    }
    if (!grads.needs(2)) return;
    static constexpr std::int64_t kSpatial[] = {2, 3, 4};
    Tensor rows =
        grad.sum(IntArrayRef(kSpatial, grad.dim() - 2), false, compute_type(grad.dtype()));
    if (!grads.add_at_source(2, {conv.op, Contribution::ColumnSum{rows}}))
      grads[2] = std::move(rows);
  }

  void give_weight(const Tensor& grad, const Tensor& x, const Tensor& y, InputGrads& grads) const {
    const auto write = [&](const Tensor& sum, bool add) { conv.weight_grad(sum, x, y, add); };
    if (grads.add_at_source(1, {conv.op, Contribution::InPieces{grad, write}})) return;
    if (!grads.wants_wider(1, x.dtype())) {
      grads[1] = weight_gradient(conv, x, y, weight_sizes, x.dtype());
    } else {
      grads[1] = weight_gradient(conv, grad_mode ? widen(x) : x, grad_mode ? widen(y) : y,
                                 weight_sizes, kFloat32);
    }
  }

  /// For a split-invariant window, which sums the gradients of single samples itself.
  void give_by_sample(const Tensor& x, const Tensor& y, InputGrads& grads) const {
    constexpr std::int64_t kElementsAtOnce = 1 << 20;
    const std::int64_t samples = x.size(0), elements = product(weight_sizes);
    const auto gradients = [&](std::int64_t first, std::int64_t count) {
      Shape sizes = weight_sizes;
      sizes.insert(0, count);
      Tensor all = allocate(conv.op, sizes, compute_type(x.dtype()), x.device());
      for (std::int64_t i = 0; i < count; ++i) {
        conv.weight_grad(all.select(0, i), row_range(x, first + i, 1), row_range(y, first + i, 1),
                         /*add=*/false);
      }
      return all;
    };
    const std::int64_t most =
        kernel::ceil_div(kElementsAtOnce, std::max<std::int64_t>(elements, 1));
    std::int64_t first = 0;
    do {
      const std::int64_t count = std::min(most, samples - first);
      const Tensor some = gradients(first, count);
      if (!grads.add_at_source(1,
                               {conv.op, Contribution::ColumnSum{some.view({count, elements})}})) {
        // The weight is computed, and the pass needs them all to differentiate that.
        grads[1] = count == samples ? some : gradients(0, samples);
        return;
      }
    } while ((first += most) < samples);
  }

  Convolver conv;
  bool transposed;
  SavedTensor input, weight;
  Shape input_sizes, weight_sizes;
};

/// The input has samples, everything has been checked, and the result has `sizes`.
Tensor convolve(const Convolver& conv, bool transposed, const Tensor& input, const Tensor& weight,
                const Tensor& bias, IntArrayRef sizes) {
  Tensor out = allocate(conv.op, sizes, input.dtype(), input.device());
  transposed ? conv.transposed(out, input, weight, bias) : conv.forward(out, input, weight, bias);
  if (Recorder rec{out, input, weight, bias}) {
    rec.attach(
        "ConvolutionBackward0",
        ConvolutionBackward{conv, transposed, rec.save_if(rec.needs(1), 0),
                            rec.save_if(rec.needs(0), 1), impl(input).sizes, impl(weight).sizes});
  }
  return out;
}

/// A call, as the program made it.
struct ConvolutionCall {
  Tensor run(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& given_bias) const {
    const Tensor bias = given_bias.value_or(Tensor());
    check_operands(x, weight, bias);
    const bool has_samples = x.dim() == dims + 2;
    Shape sizes{has_samples ? x.size(0) : 1, filters_of(x, weight, bias)};
    Convolver conv{op, groups};
    for (std::int64_t d = 0; d < dims; ++d) sizes.push_back(plan_side(d, x, weight, conv.params));
    if (has_samples) return convolve(conv, transposed, x, weight, bias, sizes);
    return convolve(conv, transposed, x.unsqueeze(0), weight, bias, sizes).squeeze(0);
  }

  void check_operands(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    const TensorImpl& input = floating_impl(op, x);
    for (const Tensor* each : {&weight, &bias}) {
      if (each == &bias && !bias.defined()) continue;
      const TensorImpl& other = floating_impl(op, *each);
      if (other.device != input.device) fail_devices(op, input.device, other.device);
      ACCRUE_CHECK(other.dtype == input.dtype, op, ": the types of the input, ", Describe{x},
                   ", and the ", each == &bias ? "bias, " : "weight, ", Describe{*each},
                   ", differ. Convert one with to().");
    }
    ACCRUE_CHECK(x.dim() == dims + 1 || x.dim() == dims + 2, op, ": the input has shape ",
                 x.sizes(), ", but needs ", dims + 2, " dimensions, or ", dims + 1,
                 " for a single sample.");
    ACCRUE_CHECK(weight.dim() == dims + 2, op, ": the weight has shape ", weight.sizes(),
                 ", but needs ", dims + 2, " dimensions.");
  }

  /// The result's channels.
  std::int64_t filters_of(const Tensor& x, const Tensor& weight, const Tensor& bias) const {
    ACCRUE_CHECK(groups > 0 && weight.size(0) >= groups && weight.size(0) % groups == 0, op,
                 ": groups is ", groups,
                 ", but must be a positive divisor of the first size of the ",
                 "weight, whose shape is ", weight.sizes(), ".");
    const std::int64_t grouped = weight.size(1) * groups;
    const std::int64_t channels = transposed ? weight.size(0) : grouped;
    const std::int64_t filters = transposed ? grouped : weight.size(0);
    ACCRUE_CHECK(x.size(-dims - 1) == channels, op, ": the input of shape ", x.sizes(), " has ",
                 x.size(-dims - 1), " channels, but a weight of shape ", weight.sizes(),
                 " with groups = ", groups, " takes ", channels, ".");
    ACCRUE_CHECK(!bias.defined() || (bias.dim() == 1 && bias.size(0) == filters), op,
                 ": the bias has shape ", bias.sizes(), ", but the result has ", filters,
                 " channels.");
    return filters;
  }

  std::int64_t setting(const char* name, IntArrayRef values, std::int64_t d,
                       std::int64_t least) const {
    ACCRUE_CHECK(values.size() == 1 || std::ssize(values) == dims, op, ": the ", name, " is ",
                 values, ", but needs one value, or one for each of ", dims, " dimensions.");
    const std::int64_t value = values[values.size() == 1 ? 0 : d];
    ACCRUE_CHECK(value >= least && value <= kLongestSide, op, ": the ", name, " is ", values,
                 ", but its values must be from ", least, " to ", kLongestSide, ".");
    return value;
  }

  /// Fills in spatial dimension `d` of the parameters, and returns the result's size there.
  std::int64_t plan_side(std::int64_t d, const Tensor& x, const Tensor& weight,
                         kernel::ConvolutionParams& params) const {
    const std::int64_t size = x.size(d - dims), taps = weight.size(d - dims);
    ACCRUE_CHECK((size > 0 || x.size(0) == 0 || x.size(-dims - 1) == 0) && taps > 0 &&
                     std::max(size, taps) <= kLongestSide,
                 op, ": the input has shape ", x.sizes(), " and the weight ", weight.sizes(),
                 ", but their last ", dims, " sizes must be from 1 to ", kLongestSide, ".");
    const std::int64_t step = setting("stride", stride, d, 1);
    const std::int64_t spacing = setting("dilation", dilation, d, 1);
    const std::int64_t reach = (taps - 1) * spacing + 1;
    ACCRUE_CHECK(!keeps_sizes || step == 1, op, ": padding \"same\" needs a stride of 1, not ",
                 stride, ".");
    // Of an odd amount, the larger half goes at the end.
    const std::int64_t pads = keeps_sizes ? reach - 1 : 2 * setting("padding", padding, d, 0);

    std::int64_t padded = size + pads;
    if (transposed) {
      const std::int64_t extra = setting("output_padding", output_padding, d, 0);
      ACCRUE_CHECK(extra < std::max(step, spacing), op, ": the output_padding ", output_padding,
                   " must be less than the stride ", stride, " or the dilation ", dilation, ".");
      padded = (size - 1) * step + reach + extra;
      ACCRUE_CHECK(padded > pads, op, ": the padding ", padding,
                   " leaves nothing of the result for ", "an input of shape ", x.sizes(),
                   " and a weight of shape ", weight.sizes(), ".");
    } else {
      ACCRUE_CHECK(padded >= reach, op, ": a weight of shape ", weight.sizes(), " with dilation ",
                   dilation, " is larger than the input of shape ", x.sizes(), " with padding ",
                   padding, ".");
    }
    ACCRUE_CHECK(std::max(padded, reach) <= kLongestSide, op,
                 ": with its padding, a side would have ", std::max(padded, reach),
                 " positions, but may have ", kLongestSide, " at most.");

    const std::int64_t slot = 3 - dims + d;
    params.stride[slot] = static_cast<std::int32_t>(step);
    params.dilation[slot] = static_cast<std::int32_t>(spacing);
    params.padding[slot] = static_cast<std::int32_t>(pads / 2);
    return transposed ? padded - pads : (padded - reach) / step + 1;
  }

  const char* op;
  std::int64_t dims;
  IntArrayRef stride, padding, dilation;
  std::int64_t groups;
  bool keeps_sizes = false;
  bool transposed = false;
  IntArrayRef output_padding{};
};

bool keeps_sizes(const char* op, std::string_view padding) {
  ACCRUE_CHECK(padding == "same" || padding == "valid", op, ": the padding is \"", padding,
               "\", but must be \"same\" or \"valid\".");
  return padding == "same";
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
              IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, std::int64_t groups) {
  return ConvolutionCall{"conv1d", 1, stride, padding, dilation, groups}.run(x, weight, bias);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
              IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, std::int64_t groups) {
  return ConvolutionCall{"conv2d", 2, stride, padding, dilation, groups}.run(x, weight, bias);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
              IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, std::int64_t groups) {
  return ConvolutionCall{"conv3d", 3, stride, padding, dilation, groups}.run(x, weight, bias);
}

Tensor conv1d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
              IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
              std::int64_t groups) {
  return ConvolutionCall{"conv1d", 1, stride, 0, dilation, groups, keeps_sizes("conv1d", padding)}
      .run(x, weight, bias);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
              IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
              std::int64_t groups) {
  return ConvolutionCall{"conv2d", 2, stride, 0, dilation, groups, keeps_sizes("conv2d", padding)}
      .run(x, weight, bias);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
              IntArrayRef stride, std::string_view padding, IntArrayRef dilation,
              std::int64_t groups) {
  return ConvolutionCall{"conv3d", 3, stride, 0, dilation, groups, keeps_sizes("conv3d", padding)}
      .run(x, weight, bias);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                        std::int64_t groups, IntArrayRef dilation) {
  return ConvolutionCall{"conv_transpose1d", 1, stride, padding, dilation, groups, false, true,
                         output_padding}
      .run(x, weight, bias);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                        std::int64_t groups, IntArrayRef dilation) {
  return ConvolutionCall{"conv_transpose2d", 2, stride, padding, dilation, groups, false, true,
                         output_padding}
      .run(x, weight, bias);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias,
                        IntArrayRef stride, IntArrayRef padding, IntArrayRef output_padding,
                        std::int64_t groups, IntArrayRef dilation) {
  return ConvolutionCall{"conv_transpose3d", 3, stride, padding, dilation, groups, false, true,
                         output_padding}
      .run(x, weight, bias);
}

}  // namespace accrue
