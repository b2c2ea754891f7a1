// Gradient clipping.
#include <accrue/nn/utils.h>

#include <cmath>

#include "runtime/accumulate/gradient_list.h"

namespace accrue::nn::utils {

using detail::GradientList;

double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type,
                       bool error_if_nonfinite) {
  constexpr const char* kOp = "clip_grad_norm_";
  ACCRUE_CHECK(max_norm >= 0, kOp, ": max_norm is ", max_norm, ", but must not be negative.");
  ACCRUE_CHECK(!std::isnan(norm_type), kOp, ": norm_type is NaN.");
  GradientList gradients(kOp, parameters);
  const auto norm = gradients.norm(norm_type).item<double>();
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
  GradientList(kOp, parameters).clamp(clip_value);
}

}  // namespace accrue::nn::utils
