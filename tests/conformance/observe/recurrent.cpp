// Recurrent layers, their cells, and packed sequences.
#include <cmath>

#include "tests/conformance/observe/record.h"
#include "tests/conformance/observe/samples.h"
#include "tests/conformance/observe/subjects.h"

namespace accrue::test {
namespace {

namespace rnn = nn::utils::rnn;

/// The tensors of a result of any recurrent module.
std::vector<Tensor> parts_of(const Tensor& result) { return {result}; }
std::vector<Tensor> parts_of(const rnn::PackedSequence& result) { return {result.data()}; }
template <class First, class Second>
std::vector<Tensor> parts_of(const std::tuple<First, Second>& result) {
  std::vector<Tensor> parts = parts_of(std::get<0>(result));
  for (const Tensor& each : parts_of(std::get<1>(result))) parts.push_back(each);
  return parts;
}

/// Notes the results of `run(input, h, c)`, and their first and second derivatives.
template <class Run>
void observe_recurrence(nn::Module& module, const std::vector<Sizes>& operands, const Run& run) {
  module.to(kFloat64);
  std::vector<Tensor> variables;
  variables.reserve(operands.size());
  for (const Sizes& sizes : operands)
    variables.push_back(sample_leaf(sizes, std::ssize(variables), kFloat64));
  for (const auto& each : module.named_parameters()) {
    note_text(text_of("parameter ", variables.size()), text_of(each.key(), each.value().sizes()));
    each.value().detach().copy_(sample_like(each.value(), std::ssize(variables)) / 2);
    variables.push_back(each.value());
  }
  Tensor loss = torch::zeros({}, kFloat64);
  for (const Tensor& each : parts_of(run(variables))) {
    note("result", each);
    loss = loss + (each * sample_like(each)).sum();
  }
  for (const Tensor& each : autograd::grad({loss}, variables, {}, true))
    note_values("first", each, kFloat64);
  const Tensor slope = autograd::grad({loss}, {variables[0]}, {}, true, true)[0].pow(2).sum();
  note_values("second", autograd::grad({slope}, {variables[operands.size()]})[0], kFloat64);
}

template <class Layer>
void observe_with_state(Layer layer, const Sizes& input, const Sizes& h = {},
                        const Sizes& c = {}) {  // NOLINT(*-value-param)
  std::vector<Sizes> operands = {input, h, c};
  std::erase(operands, Sizes());
  const auto state = [&](const std::vector<Tensor>& x) {
    if constexpr (std::is_same_v<Layer, nn::LSTM> || std::is_same_v<Layer, nn::LSTMCell>) {
      return h.empty() ? std::nullopt : std::optional(std::tuple(x[1], x[2]));
    } else {
      return h.empty() ? Tensor() : x[1];
    }
  };
  observe_recurrence(*layer, operands,
                     [&](const std::vector<Tensor>& x) { return layer->forward(x[0], state(x)); });
  if constexpr (requires { layer->all_weights(); }) {
    scenario("packed", [&] {
      observe_recurrence(*layer, operands, [&](const std::vector<Tensor>& x) {
        return layer->forward_with_packed_input(
            rnn::pack_padded_sequence(x[0], torch::tensor({2, 4, 1}), layer->options.batch_first(),
                                      false),
            state(x));
      });
    });
  }
}

void recurrent_modules() {
  const Sizes x = {4, 3, 2};
  ATTEMPT(observe_with_state(nn::RNN(2, 3), x));
  ATTEMPT(observe_with_state(nn::RNN(nn::RNNOptions(2, 3).nonlinearity(torch::kReLU).num_layers(2)),
                             x, {2, 3, 3}));
  ATTEMPT(
      observe_with_state(nn::GRU(nn::GRUOptions(2, 3).bias(false).batch_first(true)), {3, 4, 2}));
  ATTEMPT(observe_with_state(nn::GRU(nn::GRUOptions(2, 3).num_layers(2).bidirectional(true)), x,
                             {4, 3, 3}));
  ATTEMPT(observe_with_state(nn::LSTM(2, 3), x));
  ATTEMPT(observe_with_state(nn::LSTM(nn::LSTMOptions(2, 3).num_layers(2).dropout(1)), x));
  ATTEMPT(observe_with_state(
      nn::LSTM(nn::LSTMOptions(2, 3).num_layers(2).bidirectional(true).proj_size(2)), x, {4, 3, 2},
      {4, 3, 3}));
  ATTEMPT(observe_with_state(nn::LSTM(2, 3), {4, 2}));
  ATTEMPT(observe_with_state(nn::GRU(2, 3), x, {1, 2, 3}));
  ATTEMPT(observe_with_state(nn::RNNCell(nn::RNNCellOptions(2, 3).bias(false)), {4, 2}, {4, 3}));
  ATTEMPT(observe_with_state(nn::GRUCell(2, 3), {4, 2}, {4, 3}));
  ATTEMPT(observe_with_state(nn::LSTMCell(2, 3), {4, 2}));
  ATTEMPT(observe_with_state(nn::LSTMCell(2, 3), {2}, {3}, {3}));
  OBSERVE(std::round(nn::LSTM(30, 100)->all_weights()[0].abs().max().item<double>() * 200));
  OBSERVE(std::round(nn::GRUCell(30, 100)->bias_hh.abs().max().item<double>() * 50));
}

void packed_sequences() {
  const std::vector<Tensor> sequences = {sample({1, 2}), sample({3, 2}, 1), sample({2, 2}, 2)};
  OBSERVE(rnn::pad_sequence(sequences));
  OBSERVE(rnn::pad_sequence(sequences, true, -1, "left"));
  OBSERVE(rnn::pad_sequence({torch::tensor({1, 2}), torch::tensor({3})}, true, 9));
  ATTEMPT(rnn::pack_sequence(sequences));
  const rnn::PackedSequence packed = rnn::pack_sequence(sequences, false);
  OBSERVE(packed.data());
  OBSERVE(packed.batch_sizes());
  OBSERVE(packed.sorted_indices());
  OBSERVE(packed.to(kFloat64).unsorted_indices());
  OBSERVE(parts_of(rnn::pad_packed_sequence(packed)));
  OBSERVE(parts_of(rnn::pad_packed_sequence(packed, true, 5, 4)));
}

}  // namespace

void observe_recurrent() {
  recurrent_modules();
  packed_sequences();
}

}  // namespace accrue::test
