// Optimizer steps, on lists as in lists.h. `in` is the n gradients. Gradient and state types may
// differ from the parameter's. Optional state is listed as absent operands.
//
// Sgd   out: n parameters, n momentum buffers?; SgdParams
// Adam  out: n parameters, n first moments, n second moments, n maxima of the second?; AdamParams
//
// One more list of n may follow in `out`. Each that is present gets the new values of its
// parameter, which is kFloat32: that is how a master copy updates a half-precision tensor.
#pragma once

#include <cstdint>

namespace accrue::detail::kernel {

struct SgdParams {
  double learning_rate;
  double momentum;
  double dampening;
  double weight_decay;
  bool nesterov;
  bool first_step;  ///< The momentum buffers may hold anything.
};

struct AdamParams {
  double learning_rate;
  double beta1;
  double beta2;
  double epsilon;
  double weight_decay;
  std::int64_t step;  ///< Counts from 1.
  bool decoupled_decay;
};

}  // namespace accrue::detail::kernel
