// RNN, GRU and LSTM. A padded batch is run as a packed one in which every step has all the samples.
#include <accrue/nn/recurrent.h>

#include "runtime/nn/recurrent_support.h"
#include "runtime/ops/internal.h"

namespace accrue {

namespace detail {
namespace {

const char* layer_name(CellKind kind) {
  return kind == CellKind::Lstm ? "LSTM" : kind == CellKind::Gru ? "GRU" : "RNN";
}

const char* layer_node_name(CellKind kind) {
  return kind == CellKind::Lstm  ? "LstmBackward0"
         : kind == CellKind::Gru ? "GruBackward0"
                                 : "RnnBackward0";
}

std::int64_t direction_count(const nn::LSTMOptions& options) {
  return options.bidirectional() ? 2 : 1;
}

std::int64_t h_width(const nn::LSTMOptions& options) {
  return options.proj_size() > 0 ? options.proj_size() : options.hidden_size();
}

/// Calls visit(name, member, sizes) for each parameter of one direction of a layer, in their order.
template <class Visit>
void for_each_weight(CellKind kind, const nn::LSTMOptions& options, std::int64_t layer,
                     const Visit& visit) {
  const std::int64_t rows =
      gate_rows(layer_name(kind), kind, options.input_size(), options.hidden_size());
  const std::int64_t inputs =
      layer == 0 ? options.input_size() : direction_count(options) * h_width(options);
  visit("weight_ih", &RecurrentWeights::input, Shape{rows, inputs});
  visit("weight_hh", &RecurrentWeights::hidden, Shape{rows, h_width(options)});
  if (options.bias()) {
    visit("bias_ih", &RecurrentWeights::input_bias, Shape{rows});
    visit("bias_hh", &RecurrentWeights::hidden_bias, Shape{rows});
  }
  if (options.proj_size() > 0) {
    visit("weight_hr", &RecurrentWeights::projection,
          Shape{options.proj_size(), options.hidden_size()});
  }
}

template <class Options>
nn::LSTMOptions without_projection(const Options& options) {
  return nn::LSTMOptions(options.input_size(), options.hidden_size())
      .num_layers(options.num_layers())
      .bias(options.bias())
      .batch_first(options.batch_first())
      .dropout(options.dropout())
      .bidirectional(options.bidirectional());
}

template <class Output>
std::tuple<Output, Tensor> without_c(const std::tuple<Output, std::tuple<Tensor, Tensor>>& result) {
  return {std::get<0>(result), std::get<0>(std::get<1>(result))};
}

}  // namespace

void RecurrentLayers::build(CellKind kind, const nn::LSTMOptions& settings) {
  const char* const op = layer_name(kind);
  ACCRUE_CHECK(settings.num_layers() > 0, op, ": num_layers is ", settings.num_layers(),
               ". It must be positive.");
  ACCRUE_CHECK(settings.dropout() >= 0 && settings.dropout() <= 1, op, ": dropout is ",
               settings.dropout(), ". It must be in [0, 1].");
  ACCRUE_CHECK(settings.proj_size() == 0 ||
                   (settings.proj_size() > 0 && settings.proj_size() < settings.hidden_size()),
               op, ": proj_size is ", settings.proj_size(),
               ". It must be 0, or positive and less than hidden_size, which is ",
               settings.hidden_size(), ".");
  if (settings.dropout() > 0 && settings.num_layers() == 1) {
    warn({op, ": dropout comes only between layers, so with one layer it has no effect."});
  }
  kind_ = kind;
  options_base = settings;
  weights_.clear();
  for (std::int64_t layer = 0; layer < settings.num_layers(); ++layer) {
    for (std::int64_t direction = 0; direction < direction_count(settings); ++direction) {
      for_each_weight(
          kind, settings, layer, [&](const char* name, auto /*member*/, IntArrayRef sizes) {
            weights_.push_back(register_parameter(
                concat({name, "_l", layer, direction > 0 ? "_reverse" : ""}), empty(sizes)));
          });
    }
  }
  reset_parameters();
}

void RecurrentLayers::reset_parameters() {
  draw_recurrent_weights(weights_, options_base.hidden_size());
}

void RecurrentLayers::pretty_print(std::ostream& out) const {
  const auto text = [](bool flag) { return flag ? "true" : "false"; };
  const nn::LSTMOptions& options = options_base;
  out << layer_name(kind_) << "(input_size=" << options.input_size()
      << ", hidden_size=" << options.hidden_size() << ", num_layers=" << options.num_layers()
      << ", bias=" << text(options.bias()) << ", batch_first=" << text(options.batch_first())
      << ", dropout=" << options.dropout() << ", bidirectional=" << text(options.bidirectional());
  if (options.proj_size() > 0) out << ", proj_size=" << options.proj_size();
  out << ')';
}

RecurrentLayers::State RecurrentLayers::first_state(const Tensor& input, std::int64_t batch,
                                                    const std::optional<State>& given) const {
  const char* const op = layer_name(kind_);
  const nn::LSTMOptions& options = options_base;
  ACCRUE_CHECK(input.size(-1) == options.input_size(), op, ": the input is ", Describe{input},
               ", but its last size must be input_size, which is ", options.input_size(), ".");
  const RecurrentState state = recurrent_state(
      op, kind_, input, given,
      {options.num_layers() * direction_count(options), batch, options.hidden_size()},
      h_width(options));
  return {state.h, state.c};
}

std::tuple<Tensor, RecurrentLayers::State> RecurrentLayers::run_rows(Tensor rows,
                                                                     IntArrayRef batch_sizes,
                                                                     const State& first) const {
  const char* const op = layer_name(kind_);
  const nn::LSTMOptions& options = options_base;
  const auto& [first_h, first_c] = first;
  std::vector<Tensor> last_h, last_c;
  std::size_t used = 0;
  for (std::int64_t layer = 0; layer < options.num_layers(); ++layer) {
    if (layer > 0) rows = dropout(rows, options.dropout(), is_training());
    std::vector<Tensor> outputs;
    for (std::int64_t direction = 0; direction < direction_count(options); ++direction) {
      RecurrentWeights weights;
      for_each_weight(kind_, options, layer, [&](const char* name, auto member, IntArrayRef sizes) {
        ACCRUE_CHECK(used < weights_.size(), op,
                     ": options_base was changed to need more than the ", used,
                     " parameters that were made.");
        check_recurrent_operand(op, name, weights_[used], sizes, rows);
        weights.*member = weights_[used++];
      });
      const std::int64_t i = std::ssize(last_h);
      const RecurrentResult result =
          recurrent_layer({op, layer_node_name(kind_), kind_, to_shape(batch_sizes), direction > 0},
                          rows, {first_h[i], first_c.defined() ? first_c[i] : Tensor()}, weights);
      outputs.push_back(result.output);
      last_h.push_back(result.last.h);
      last_c.push_back(result.last.c);
    }
    rows = outputs.size() > 1 ? cat(outputs, 1) : outputs[0];
  }
  return {rows, {stack(last_h), first_c.defined() ? stack(last_c) : Tensor()}};
}

std::tuple<Tensor, RecurrentLayers::State> RecurrentLayers::run(
    const Tensor& input, const std::optional<State>& first) const {
  const char* const op = layer_name(kind_);
  const bool batch_first = options_base.batch_first();
  ACCRUE_CHECK(floating_impl(op, input).rank() == 3 && input.size(batch_first ? 1 : 0) > 0, op,
               ": the input must be ",
               batch_first ? "[batch, steps, input_size]" : "[steps, batch, input_size]",
               " with at least one step, not ", Describe{input}, ".");
  const Tensor x = batch_first ? input.transpose(0, 1) : input;
  const std::int64_t steps = x.size(0), batch = x.size(1);
  const auto [rows, last] =
      run_rows(x.flatten(0, 1), Shape(steps, batch), first_state(input, batch, first));
  const Tensor output = with_sizes(rows, {steps, batch, rows.size(1)});
  return {batch_first ? output.transpose(0, 1) : output, last};
}

std::tuple<RecurrentLayers::Packed, RecurrentLayers::State> RecurrentLayers::run(
    const Packed& input, const std::optional<State>& first) const {
  const char* const op = layer_name(kind_);
  ACCRUE_CHECK(floating_impl(op, input.data()).rank() == 2, op,
               ": the packed data must be a matrix, not ", Describe{input.data()}, ".");
  const Shape batch_sizes = checked_batch_sizes(op, input);
  const auto reordered = [](const State& state, const Tensor& order) -> State {
    const auto& [h, c] = state;
    if (!order.defined()) return state;
    return {h.index_select(1, order), c.defined() ? c.index_select(1, order) : c};
  };
  const auto [rows, last] =
      run_rows(input.data(), batch_sizes,
               reordered(first_state(input.data(), batch_sizes[0], first), input.sorted_indices()));
  return {Packed(rows, input.batch_sizes(), input.sorted_indices(), input.unsorted_indices()),
          reordered(last, input.unsorted_indices())};
}

}  // namespace detail

namespace nn {

using utils::rnn::PackedSequence;

RNNImpl::RNNImpl(const RNNOptions& settings) : Cloneable("RNN"), options(settings) {
  RNNImpl::reset();
}

void RNNImpl::reset() {
  build(detail::plain_cell_kind("RNN", options.nonlinearity()),
        detail::without_projection(options));
}

std::tuple<Tensor, Tensor> RNNImpl::forward(const Tensor& input, const Tensor& hx) const {
  return detail::without_c(run(input, detail::state_of(hx)));
}

std::tuple<PackedSequence, Tensor> RNNImpl::forward_with_packed_input(
    const PackedSequence& packed_input, const Tensor& hx) const {
  return detail::without_c(run(packed_input, detail::state_of(hx)));
}

GRUImpl::GRUImpl(const GRUOptions& settings) : Cloneable("GRU"), options(settings) {
  GRUImpl::reset();
}

void GRUImpl::reset() { build(detail::CellKind::Gru, detail::without_projection(options)); }

std::tuple<Tensor, Tensor> GRUImpl::forward(const Tensor& input, const Tensor& hx) const {
  return detail::without_c(run(input, detail::state_of(hx)));
}

std::tuple<PackedSequence, Tensor> GRUImpl::forward_with_packed_input(
    const PackedSequence& packed_input, const Tensor& hx) const {
  return detail::without_c(run(packed_input, detail::state_of(hx)));
}

LSTMImpl::LSTMImpl(const LSTMOptions& settings) : Cloneable("LSTM"), options(settings) {
  LSTMImpl::reset();
}

void LSTMImpl::reset() { build(detail::CellKind::Lstm, options); }

std::tuple<Tensor, LSTMImpl::State> LSTMImpl::forward(const Tensor& input,
                                                      const std::optional<State>& hx) const {
  return run(input, hx);
}

std::tuple<PackedSequence, LSTMImpl::State> LSTMImpl::forward_with_packed_input(
    const PackedSequence& packed_input, const std::optional<State>& hx) const {
  return run(packed_input, hx);
}

}  // namespace nn
}  // namespace accrue
