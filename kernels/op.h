// The operations that have kernels, under the headers that hold their contracts. Their order means
// nothing.
#pragma once

#include <array>

#include "kernels/api.h"

namespace accrue::detail::kernel {

enum class Op : std::uint8_t {
  // families/maps.h
  Copy,
  Add,
  Mul,
  Div,
  Pow,
  Maximum,
  Minimum,
  Neg,
  Abs,
  Sign,
  Exp,
  Log,
  Sqrt,
  Sin,
  Cos,
  Erf,
  Log1p,
  Expm1,
  Atan2,
  Floor,
  Round,
  Fmod,
  Quotient,
  Tanh,
  Sigmoid,
  Relu,
  Gelu,
  GeluTanh,
  Silu,
  Swiglu,
  Leak,
  LogSigmoid,
  TanhGrad,
  SigmoidGrad,
  ReluGrad,
  GeluGrad,
  GeluTanhGrad,
  SiluGrad,
  SwigluGrad,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  IsFinite,
  Where,

  // families/generators.h
  Arange,
  Uniform,
  Normal,
  RandomInt,
  DropoutMask,
  Permutation,

  // families/reductions.h
  Sum,
  Norm,
  Max,
  All,
  Any,

  // families/rows.h
  Softmax,
  LogSoftmax,
  SoftmaxGrad,
  LogSoftmaxGrad,
  LayerNorm,
  LayerNormGrad,
  PickLogSoftmax,
  PickLogSoftmaxGrad,
  Rotary,

  // families/channel_norm.h
  ChannelNorm,
  ChannelNormGrad,

  // families/pooling.h
  MaxPool,
  MaxPoolGrad,
  AvgPool,
  AvgPoolGrad,

  // families/head.h
  Head,
  HeadGrad,

  // families/attention.h
  Attention,
  AttentionGrad,

  // families/indexing.h
  Gather,
  Scatter,
  ScatterAdd,
  Pick,
  Place,
  Unique,

  // families/gather_scatter.h
  GatherElements,
  ScatterElements,
  Locate,

  // families/lines.h
  Scan,
  ArgSort,

  // families/recurrent.h
  Cell,
  CellGrad,

  // families/gemm.h
  Gemm,

  // families/convolution.h
  Convolution,
  ConvolutionWeightGrad,

  // families/lists.h
  Accumulate,
  Scale,
  ListNorm,
  NonFinite,
  KahanAdd,
  StochasticAdd,

  // families/optimizers.h
  Sgd,
  Adam,

  Count,
};

/// A back end's function for each operation. Entries start as null.
template <class Function>
struct OpTable {
  Function& operator[](Op op) { return functions[static_cast<std::size_t>(op)]; }
  Function operator[](Op op) const { return functions[static_cast<std::size_t>(op)]; }

  std::array<Function, static_cast<std::size_t>(Op::Count)> functions{};
};

}  // namespace accrue::detail::kernel
