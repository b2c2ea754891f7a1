// Gemm: out[0] = alpha * in[0] @ in[1] + (accumulate ? out[0] : 0) + in[2]?, with GemmParams.
//
// Matrices have any strides and rank 2, or all rank 3 for a batch. in[2] is a 1-D bias for each
// row. Inputs have one floating type, which out[0] shares, except that half-precision inputs may
// give kFloat32. Arithmetic is wide. out[0] overlaps no input, nor itself. Where hardware
// multiplies bfloat16, subnormal inputs and sums count as zero.
#pragma once

#include <cstdint>

namespace accrue::detail::kernel {

struct GemmParams {
  double alpha = 1;
  bool accumulate = false;  ///< Without it, out[0] is never read.
  /// On the CPU, without kFloat64, alpha or a bias: each element is one chain of additions along
  /// the inner dimension, which starts from out[0]. Sizes and layouts then change no bit. Nor does
  /// joining products that are added to one kFloat32 output, each padded with zeros to a multiple
  /// of Table::chain_unit.
  bool chained = false;
  /// A few terms of each sum dwarf the others, which a long chain of additions would round away.
  /// The CPU then sums kFloat32 operands in short chains, which is a little slower.
  bool uneven = false;
  /// A row of the output has the same bits however many other rows or matrices the call has, and
  /// however they lie. It is slower, and takes alpha only on CUDA. `chained` overrides it.
  bool invariant = false;
  /// For an invariant product of matrices that accumulates into a wide type: if not 0, it is the
  /// inner dimension that may be cut, at multiples of this, which is a multiple of 32.
  std::int32_t block = 0;
};

}  // namespace accrue::detail::kernel
