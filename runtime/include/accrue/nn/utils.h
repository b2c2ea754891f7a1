// Gradient clipping, and parameters as one vector.
#pragma once

#include <accrue/tensor.h>

namespace accrue::nn::utils {

/// Computes the `norm_type`-norm of all the gradients together, and returns it. If it exceeds
/// `max_norm`, scales the gradients in place by max_norm / (norm + 1e-6). The host waits for the
/// current streams.
///
/// Parameters without a gradient are skipped, and one that is listed twice counts once. Sparse
/// gradients are coalesced. If the norm is not finite, the scaling ruins the gradients; set
/// `error_if_nonfinite` to throw Error instead.
double clip_grad_norm_(TensorList parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false);

/// Limits each element of the gradients to [-clip_value, clip_value], in place.
void clip_grad_value_(TensorList parameters, double clip_value);

/// Flattens the parameters and concatenates them into a new, differentiable vector. They must be on
/// one device, and their dtypes are promoted as by `cat`.
Tensor parameters_to_vector(TensorList parameters);

/// The inverse of `parameters_to_vector`. Each parameter takes its slice of `vector` as by
/// `set_data`, so it shares the vector's memory, dtype and device. Extra elements at the end of
/// `vector` are ignored.
void vector_to_parameters(const Tensor& vector, TensorList parameters);

}  // namespace accrue::nn::utils
