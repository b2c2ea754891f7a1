// Gradient clipping.
#pragma once

#include <accrue/tensor.h>

namespace accrue::nn::utils {

/// Takes the `norm_type`-norm of all the gradients together, and returns it. If it exceeds
/// `max_norm`, scales them in place by max_norm / (norm + 1e-6). Waits for the current streams.
///
/// Parameters without a gradient are skipped, and one that is listed twice counts once. Sparse
/// gradients are coalesced. A norm that is not finite spoils the gradients, unless
/// `error_if_nonfinite` makes it an error.
double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false);

/// Limits each element of the gradients to [-clip_value, clip_value], in place.
void clip_grad_value_(TensorList parameters, double clip_value);

}  // namespace accrue::nn::utils
