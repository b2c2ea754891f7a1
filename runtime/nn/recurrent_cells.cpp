// RNNCell, GRUCell and LSTMCell, which are made of public operations.
#include <accrue/nn/recurrent.h>

#include "runtime/nn/recurrent_support.h"
#include "runtime/ops/wide.h"

namespace accrue {

namespace detail {
namespace {

const char* cell_name(CellKind kind) {
  return kind == CellKind::Lstm ? "LSTMCell" : kind == CellKind::Gru ? "GRUCell" : "RNNCell";
}

}  // namespace

void RecurrentCell::build(CellKind kind, const nn::GRUCellOptions& settings) {
  kind_ = kind;
  const std::int64_t rows =
      gate_rows(cell_name(kind), kind, settings.input_size(), settings.hidden_size());
  weight_ih = register_parameter("weight_ih", empty({rows, settings.input_size()}));
  weight_hh = register_parameter("weight_hh", empty({rows, settings.hidden_size()}));
  bias_ih = settings.bias() ? register_parameter("bias_ih", empty({rows})) : Tensor();
  bias_hh = settings.bias() ? register_parameter("bias_hh", empty({rows})) : Tensor();
  reset_parameters();
}

void RecurrentCell::reset_parameters() {
  draw_recurrent_weights({weight_ih, weight_hh, bias_ih, bias_hh}, weight_hh.size(1));
}

void RecurrentCell::pretty_print(std::ostream& out) const {
  out << cell_name(kind_) << '(' << weight_ih.size(1) << ", " << weight_hh.size(1)
      << (bias_ih.defined() ? "" : ", bias=false")
      << (kind_ == CellKind::Relu ? ", nonlinearity=kReLU)" : ")");
}

RecurrentCell::State RecurrentCell::step(const Tensor& input,
                                         const std::optional<State>& old) const {
  const char* const op = cell_name(kind_);
  Shape sizes = floating_impl(op, input).sizes;
  ACCRUE_CHECK((sizes.size() == 1 || sizes.size() == 2) && sizes.back() == weight_ih.size(1), op,
               ": the input must be [batch, ", weight_ih.size(1), "] or [", weight_ih.size(1),
               "], not ", Describe{input}, ".");
  const std::int64_t width = weight_hh.size(1);
  const std::int64_t rows = gate_count(kind_) * width;
  check_recurrent_operand(op, "weight_ih", weight_ih, {rows, sizes.back()}, input);
  check_recurrent_operand(op, "weight_hh", weight_hh, {rows, width}, input);
  sizes.back() = width;
  const auto [h, c] = recurrent_state(op, kind_, input, old, sizes, width);
  const RecurrentState next = composite::recurrent_cell(
      kind_, widen(linear(input, weight_ih, bias_ih)), widen(linear(h, weight_hh, bias_hh)),
      {widen(h), c.defined() ? widen(c) : c});
  return {next.h.to(input.dtype()), c.defined() ? next.c.to(input.dtype()) : c};
}

}  // namespace detail

namespace nn {

RNNCellImpl::RNNCellImpl(const RNNCellOptions& settings) : Cloneable("RNNCell"), options(settings) {
  RNNCellImpl::reset();
}

void RNNCellImpl::reset() {
  build(detail::plain_cell_kind("RNNCell", options.nonlinearity()),
        GRUCellOptions(options.input_size(), options.hidden_size()).bias(options.bias()));
}

Tensor RNNCellImpl::forward(const Tensor& input, const Tensor& hx) const {
  return std::get<0>(step(input, detail::state_of(hx)));
}

GRUCellImpl::GRUCellImpl(const GRUCellOptions& settings) : Cloneable("GRUCell"), options(settings) {
  GRUCellImpl::reset();
}

void GRUCellImpl::reset() { build(detail::CellKind::Gru, options); }

Tensor GRUCellImpl::forward(const Tensor& input, const Tensor& hx) const {
  return std::get<0>(step(input, detail::state_of(hx)));
}

LSTMCellImpl::LSTMCellImpl(const LSTMCellOptions& settings)
    : Cloneable("LSTMCell"), options(settings) {
  LSTMCellImpl::reset();
}

void LSTMCellImpl::reset() { build(detail::CellKind::Lstm, options); }

LSTMCellImpl::State LSTMCellImpl::forward(const Tensor& input,
                                          const std::optional<State>& hx) const {
  return step(input, hx);
}

}  // namespace nn
}  // namespace accrue
