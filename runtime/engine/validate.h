// Making a gradient what the node that receives it expects.
#pragma once

#include <cstddef>

#include "runtime/graph/node.h"

namespace accrue::detail {

/// Undoes broadcasting and type promotion, and moves a gradient without dimensions to its device.
/// Any other difference is an error. `grad` is output `index` of `producer`, or a seed if that is
/// null.
void conform_gradient(const Node* producer, std::size_t index, const InputMetadata& expected,
                      Tensor& grad);

/// It is an error if output `index` of `producer` holds a NaN.
void check_for_nan(const Node& producer, std::size_t index, const Tensor& grad);

}  // namespace accrue::detail
