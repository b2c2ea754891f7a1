// One layer of a recurrent network in one direction, as a single node. Callers check the arguments.
#pragma once

#include <accrue/tensor.h>

#include "kernels/families/recurrent.h"

namespace accrue::detail {

using kernel::CellKind;

/// Only an LSTM has a `c`.
struct RecurrentState {
  Tensor h, c;
};

/// The biases and the projection may be undefined.
struct RecurrentWeights {
  Tensor input, hidden, input_bias, hidden_bias, projection;
};

struct RecurrentResult {
  Tensor output;  ///< The h of each row of the input.
  RecurrentState last;
};

/// The input is a matrix with the rows of one step after those of another. Step t has
/// batch_sizes[t] rows, which belong to the first samples and never become more.
struct Recurrence {
  const char* op;
  const char* node_name;
  CellKind kind;
  Shape batch_sizes;
  bool reverse;
};

RecurrentResult recurrent_layer(const Recurrence& how, const Tensor& input,
                                const RecurrentState& first, const RecurrentWeights& weights);

namespace composite {

/// The next state, from the products of the input and of the old h with their weights. See
/// composites.h.
RecurrentState recurrent_cell(CellKind kind, const Tensor& of_input, const Tensor& of_hidden,
                              const RecurrentState& old);

RecurrentResult recurrent_layer(const Recurrence& how, const Tensor& input, RecurrentState state,
                                const RecurrentWeights& weights);

}  // namespace composite
}  // namespace accrue::detail
