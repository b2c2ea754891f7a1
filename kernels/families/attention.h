// Attention: softmax(q @ k^T * scale + mask) @ v, with dropout, in memory that is linear in the
// length. Both operations take AttentionParams.
//
// Attention      out: o, statistics; in: q, k, v, mask?
// AttentionGrad  out: dq?, dk?, dv?; in: q, k, v, mask?, o, statistics, the gradient of o
//
//   q [batch, heads, queries, depth]      k [batch, key heads, keys, depth]
//   o [batch, heads, queries, width]      v [batch, key heads, keys, width]
//
// These and their gradients are not empty, and have one floating type other than kFloat64. Along
// the last dimension their elements are neighbours, and their rows do not overlap. Each key head
// serves `heads / key heads` neighbouring heads.
//
// The mask is [batch, heads, queries, keys], with any strides. It is floating, or kBool with false
// for -infinity. A query that sees no key gives zeros. The statistics are contiguous kFloat32
// [batch, heads, 2, queries]: each query's greatest score, and 1 / its sum of exp(score - that).
//
// Sums are wide. Probabilities, and the gradients of scores, may be rounded to the operands' type.
// Dropout drops what DropoutMask would in a tensor of the mask's sizes.
#pragma once

#include "kernels/families/generators.h"

namespace accrue::detail::kernel {

struct AttentionParams {
  double scale;
  bool causal = false;  ///< Query i sees no key after key i.
  DropoutParams dropout{};
  bool invariant = false;  ///< An item has the same bits in a batch of any size.
};

}  // namespace accrue::detail::kernel
