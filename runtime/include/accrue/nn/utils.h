// Gradient clipping, and parameters as one vector.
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

/// A new vector of the parameters' elements, each in row-major order, with history. The parameters
/// must be on one device, and their types are promoted as by `cat`.
Tensor parameters_to_vector(TensorList parameters);

/// Makes each parameter use its part of `vector` as by `set_data`, so they share its memory and
/// take its type and device. Elements beyond the parameters' total are left over.
void vector_to_parameters(const Tensor& vector, TensorList parameters);

}  // namespace accrue::nn::utils
