// What every map functor declares about itself. Back ends expand a list of them into kernels.
//
// A functor is written once over a type V, which is a vector on the CPU and may be one number
// elsewhere. It therefore uses select(), never `if`. The files that hold functors have no include
// guard: a back end includes them inside its own namespace, once for each instruction set, after it
// has defined ACCRUE_FN, V's operators and the functions that they call.
#pragma once

#include "kernels/api.h"

namespace accrue::detail::kernel {

enum MapTraits : unsigned {
  kIntegers = 1U << 0,  ///< Also computes in kInt64.
  kCostly = 1U << 1,    ///< Limited by arithmetic, not by memory.
  kScaled = 1U << 2,    ///< Its last argument is p[0], not an operand.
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
