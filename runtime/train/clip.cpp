// Gradient clipping.
#include <accrue/nn/utils.h>

#include <cmath>

#include "runtime/tensor/pointwise.h"
#include "runtime/train/gradients.h"

namespace accrue::nn::utils {

using detail::Gradients;
using detail::Op;

double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  constexpr const char* kOp = "clip_grad_norm_";
  ACCRUE_CHECK(max_norm >= 0, kOp, ": max_norm is ", max_norm, ", but must not be negative.");
  ACCRUE_CHECK(!std::isnan(norm_type), kOp, ": norm_type is NaN.");
  Gradients gradients(kOp, parameters);
  const double norm = gradients.norm(norm_type);
  ACCRUE_CHECK(!error_if_nonfinite || std::isfinite(norm), kOp, ": the gradients' norm of order ",
               norm_type, " is ", norm, ", so they cannot be clipped. They are unchanged.");

  const double factor = max_norm / (norm + 1e-6);
  if (factor >= 1) return norm;
  gradients.scale(factor);
  return norm;
}

void clip_grad_value_(TensorList parameters, double clip_value) {
  constexpr const char* kOp = "clip_grad_value_";
  ACCRUE_CHECK(clip_value >= 0, kOp, ": clip_value is ", clip_value, ", but must not be negative.");
  Gradients gradients(kOp, parameters);
  gradients.begin_write();
  gradients.for_each([&](const Tensor& gradient) {
    const detail::TensorImpl& x = Gradients::elements(gradient);
    detail::map_into(kOp, Op::Minimum, x, x.dtype, x, Scalar(clip_value));
    detail::map_into(kOp, Op::Maximum, x, x.dtype, x, Scalar(-clip_value));
  });
}

}  // namespace accrue::nn::utils
