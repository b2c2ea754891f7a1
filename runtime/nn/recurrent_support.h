// What recurrent layers, cells and packed sequences share. `op` is the name that errors give.
#pragma once

#include <accrue/nn/recurrent.h>
#include <accrue/ops.h>

#include <cmath>

#include "runtime/ops/recurrent.h"
#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

/// It is an error unless they describe the rows of the sequence's data.
Shape checked_batch_sizes(const char* op, const nn::utils::rnn::PackedSequence& sequence);

inline CellKind plain_cell_kind(const char* op, nn::init::NonlinearityType nonlinearity) {
  ACCRUE_CHECK(nonlinearity == kTanh || nonlinearity == kReLU, op,
               ": the nonlinearity must be kTanh or kReLU.");
  return nonlinearity == kTanh ? CellKind::Tanh : CellKind::Relu;
}

/// The number of rows of a weight.
inline std::int64_t gate_rows(const char* op, CellKind kind, std::int64_t input_size,
                              std::int64_t hidden_size) {
  ACCRUE_CHECK(input_size >= 0 && hidden_size > 0, op, ": input_size is ", input_size,
               " and hidden_size is ", hidden_size,
               ". The first cannot be negative, and the second must be positive.");
  return checked_count(op, {gate_count(kind), hidden_size});
}

inline void draw_recurrent_weights(TensorList weights, std::int64_t hidden_size) {
  const double bound = 1 / std::sqrt(static_cast<double>(hidden_size));
  for (const Tensor& each : weights) {
    if (each.defined()) nn::init::uniform_(each, -bound, bound);
  }
}

/// It is an error unless `x` has these sizes, and the type and device of `input`.
inline void check_recurrent_operand(const char* op, const char* what, const Tensor& x,
                                    IntArrayRef sizes, const Tensor& input) {
  const TensorImpl& self = strided_impl(op, x);
  ACCRUE_CHECK(sizes == self.sizes, op, ": ", what, " has shape ", self.sizes, ", but needs ",
               sizes, ".");
  ACCRUE_CHECK(self.dtype == input.dtype() && self.device == input.device(), op, ": ", what, " is ",
               Describe{x}, ", but the input is ", Describe{input}, ". Convert one with to().");
}

/// The state that was given, checked, or else zeros. `sizes` are those of c.
inline RecurrentState recurrent_state(const char* op, CellKind kind, const Tensor& input,
                                      const std::optional<std::tuple<Tensor, Tensor>>& given,
                                      Shape sizes, std::int64_t h_width) {
  const auto part = [&](const char* what, const Tensor* x) {
    if (x) check_recurrent_operand(op, what, *x, sizes, input);
    return x ? *x : zeros(sizes, input.options());
  };
  Tensor c = kind == CellKind::Lstm ? part("the cell state", given ? &std::get<1>(*given) : nullptr)
                                    : Tensor();
  sizes.back() = h_width;
  return {part("the hidden state", given ? &std::get<0>(*given) : nullptr), std::move(c)};
}

/// An RNN's or a GRU's `hx` as a state.
inline std::optional<std::tuple<Tensor, Tensor>> state_of(const Tensor& hx) {
  return hx.defined() ? std::optional(std::tuple(hx, Tensor())) : std::nullopt;
}

}  // namespace accrue::detail
