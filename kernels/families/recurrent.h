// What one step of a recurrent layer does between its products, with CellParams.
//
// Operands are contiguous matrices with a row for each sample, and are all kFloat32 or all
// kFloat64. A row is made of blocks of the hidden size: gate_count() in a product, saved_count() in
// `saved`, and otherwise one. The `state` is what a cell carries over directly: c for an LSTM, and
// h for a GRU. A plain RNN has none.
//
// Cell      out[0]  the new h
//           out[1]  `saved`. It starts with the input's product, and is left as CellGrad needs it.
//           out[2]? the new state, for an LSTM
//           in[0]   the product of the old h
//           in[1]?  the old state
// CellGrad  out[0]  the gradient of the input's product
//           out[1]? that of the old h's product, for a GRU. For the others the two are equal.
//           out[2]? that of the old state. For an LSTM, it starts as that of the new one.
//           in[0]   the gradient of the new h
//           in[1]   `saved`
//           in[2]?  the old state
#pragma once

#include <cstdint>

namespace accrue::detail::kernel {

enum class CellKind : std::uint8_t { Tanh, Relu, Gru, Lstm };

constexpr int gate_count(CellKind kind) {
  return kind == CellKind::Lstm ? 4 : kind == CellKind::Gru ? 3 : 1;
}

constexpr int saved_count(CellKind kind) { return gate_count(kind) > 1 ? 4 : 1; }

struct CellParams {
  CellKind kind;
};

}  // namespace accrue::detail::kernel
