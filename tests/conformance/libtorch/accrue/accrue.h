// Takes the place of accrue's header in the libtorch build, so that the op table and the random
// graphs compile against either library.
#pragma once

#include <torch/autograd.h>
#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/csrc/autograd/input_buffer.h>
#include <torch/nn.h>
#include <torch/optim.h>
#include <torch/utils.h>

namespace accrue {

using namespace torch;

// ATen has factories of the same names, which ignore requires_grad.
using torch::arange;
using torch::empty;
using torch::empty_strided;
using torch::tensor;
using torch::zeros;

namespace autograd {

using namespace torch::autograd;

/// libtorch has none, and the results must be those of a plain call.
template <class F>
variable_list checkpoint(F function, const variable_list& inputs) {
  return function(inputs);
}

}  // namespace autograd
}  // namespace accrue
