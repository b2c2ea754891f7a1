// Parameters as one vector.
#include <accrue/nn/utils.h>
#include <accrue/ops.h>

#include "runtime/accumulate/leaf_sum.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::nn::utils {
namespace {

using detail::Describe;

/// Checks that the parameters are dense and on one device.
std::int64_t total_elements(const char* op, TensorList parameters) {
  std::int64_t total = 0;
  for (const Tensor& parameter : parameters) {
    total += detail::strided_impl(op, parameter).count;
    ACCRUE_CHECK(parameter.device() == parameters[0].device(), op, ": the parameters are on ",
                 parameters[0].device(), " and ", parameter.device(),
                 ", but must be on one device.");
  }
  return total;
}

}  // namespace

Tensor parameters_to_vector(TensorList parameters) {
  constexpr const char* kOp = "parameters_to_vector";
  ACCRUE_CHECK(!parameters.empty(), kOp, ": there are no parameters.");
  total_elements(kOp, parameters);
  std::vector<Tensor> pieces;
  pieces.reserve(parameters.size());
  for (const Tensor& parameter : parameters) pieces.push_back(parameter.reshape({-1}));
  return cat(pieces);
}

void vector_to_parameters(const Tensor& vector, TensorList parameters) {
  constexpr const char* kOp = "vector_to_parameters";
  const std::int64_t total = total_elements(kOp, parameters);
  ACCRUE_CHECK(detail::strided_impl(kOp, vector).rank() == 1 && vector.numel() >= total, kOp,
               ": the parameters have ", total, " elements, and need a vector of as many, not ",
               Describe{vector}, ".");
  for (const Tensor& parameter : parameters) {
    ACCRUE_CHECK(parameter.is_leaf(), kOp, ": the parameter ", Describe{parameter},
                 " is not a leaf.");
    ACCRUE_CHECK(vector.is_floating_point() || !parameter.requires_grad(), kOp, ": the parameter ",
                 Describe{parameter}, " requires grad, so the vector cannot be ", vector.dtype(),
                 ".");
    ACCRUE_CHECK(vector.device() == parameter.device() ||
                     !detail::leaf_sum(parameter).own_buffer().defined(),
                 kOp, ": the gradient buffer of ", Describe{parameter}, " keeps it from moving to ",
                 vector.device(), ". Remove the buffer first.");
  }

  // The vector may be one of the parameters.
  const Tensor values = vector.detach();
  std::int64_t first = 0;
  for (const Tensor& parameter : parameters) {
    const std::int64_t count = parameter.numel();
    parameter.set_data(values.narrow(0, first, count).view(parameter.sizes()));
    first += count;
  }
}

}  // namespace accrue::nn::utils
