// Writing a leaf's gradient: the part of AccumulateGrad that the engine shares.
#pragma once

#include <initializer_list>

#include "runtime/graph/hooks.h"
#include "runtime/graph/input_grads.h"

namespace accrue::detail {

/// Lets `writer` add a gradient of type `type`, computed from `operands`, straight into the leaf's
/// `grad()`. Returns false, having done nothing, if that memory is not fit for it.
bool write_into_leaf(const Node& accumulator, ScalarType type,
                     std::initializer_list<const Tensor*> operands, GradWriter writer);

}  // namespace accrue::detail
