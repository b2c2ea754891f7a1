// Maps: out[0] = f(in...), for any layouts and types. Copy is exact between equal types. Every
// other f is a functor in kernels/functors/, which each back end expands into kernels.
//
// Inputs may be constants, and broadcast to out[0], which does not overlap itself. An input is
// either the very elements of out[0] or disjoint from it. Inputs convert to Call::compute, and the
// result to out[0]'s type as a C++ cast would (to bool: nonzero; to an integer from a float out of
// range: unspecified but defined). Integers wrap. NaN propagates. Maps have no Params: a setting is
// a constant input.
//
// A functor is written once over a type V, which is a vector on the CPU and may be one number
// elsewhere. It therefore uses select(), never `if`. The files that hold functors have no include
// guard: a back end includes them inside its own namespace, once for each instruction set, after it
// has defined ACCRUE_FN, V's operators and the functions that they call.
#pragma once

#include <cmath>

#include "kernels/op.h"

namespace accrue::detail::kernel {

enum MapTraits : unsigned {
  kIntegers = 1U << 0,  ///< Also computes in kInt64.
  kCostly = 1U << 1,    ///< Limited by arithmetic, not by memory.
  kScaled = 1U << 2,    ///< Its last input is a constant of kFloat64, or kInt64 if it computes so.
};

template <Op op, int arguments, unsigned traits = 0>
struct Map {
  static constexpr Op kOp = op;
  static constexpr int kArguments = arguments;
  static constexpr unsigned kTraits = traits;
};

template <class... Functors>
struct OpList {};

}  // namespace accrue::detail::kernel
