// The line search of L-BFGS: algorithms 3.5 and 3.6 of Nocedal and Wright's Numerical Optimization,
// with libtorch's constants and safeguards.
#pragma once

#include <accrue/tensor.h>

#include "runtime/core/function_ref.h"

namespace accrue::detail {

/// The loss at `t` times the search direction from the start.
struct LinePoint {
  double t;
  double loss;
  double slope;  ///< The loss's derivative by `t`.
  Tensor gradient;
};

/// Looks for a point that meets the strong Wolfe conditions, beginning at `first_t`, and returns it
/// or else the best that it has bracketed. `reach` is the direction's largest magnitude.
LinePoint strong_wolfe(FunctionRef<LinePoint(double t)> evaluate, const LinePoint& start,
                       double first_t, double reach);

}  // namespace accrue::detail
