// Recurrent layers, and the cells that run one time step. All parameters are initialised uniformly
// between -1 / sqrt(hidden_size) and 1 / sqrt(hidden_size). An initial state that you leave out is
// zeros.
//
// As in libtorch, all have `reset_parameters`. The layers also have `all_weights` and
// `flatten_parameters`, which does nothing here. The cells have `weight_ih`, `weight_hh`, `bias_ih`
// and `bias_hh`.
#pragma once

#include <accrue/detail/setting.h>
#include <accrue/nn/cloneable.h>
#include <accrue/nn/init.h>
#include <accrue/nn/packed_sequence.h>

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <tuple>
#include <vector>

namespace accrue {

namespace nn {

struct GRUOptions {
  GRUOptions(std::int64_t inputs, std::int64_t width) : input_size_(inputs), hidden_size_(width) {}

  ACCRUE_SETTING(std::int64_t, input_size);
  ACCRUE_SETTING(std::int64_t, hidden_size);
  ACCRUE_SETTING(std::int64_t, num_layers, 1);
  ACCRUE_SETTING(bool, bias, true);
  /// Whether the input and the output are [batch, steps, features]. It does not affect the states.
  ACCRUE_SETTING(bool, batch_first, false);
  /// Applied in training to the output of each layer but the last.
  ACCRUE_SETTING(double, dropout, 0.0);
  ACCRUE_SETTING(bool, bidirectional, false);
};

/// The same options as GRUOptions, plus `proj_size`.
struct LSTMOptions {
  LSTMOptions(std::int64_t inputs, std::int64_t width) : input_size_(inputs), hidden_size_(width) {}

  ACCRUE_SETTING(std::int64_t, input_size);
  ACCRUE_SETTING(std::int64_t, hidden_size);
  ACCRUE_SETTING(std::int64_t, num_layers, 1);
  ACCRUE_SETTING(bool, bias, true);
  ACCRUE_SETTING(bool, batch_first, false);
  ACCRUE_SETTING(double, dropout, 0.0);
  ACCRUE_SETTING(bool, bidirectional, false);
  /// If not 0, the hidden state is projected down to this size by an extra weight.
  ACCRUE_SETTING(std::int64_t, proj_size, 0);
};

/// The same options as GRUOptions, plus `nonlinearity`.
struct RNNOptions {
  using nonlinearity_t = init::NonlinearityType;

  RNNOptions(std::int64_t inputs, std::int64_t width) : input_size_(inputs), hidden_size_(width) {}

  ACCRUE_SETTING(std::int64_t, input_size);
  ACCRUE_SETTING(std::int64_t, hidden_size);
  ACCRUE_SETTING(std::int64_t, num_layers, 1);
  /// kTanh or kReLU.
  ACCRUE_SETTING(nonlinearity_t, nonlinearity, kTanh);
  ACCRUE_SETTING(bool, bias, true);
  ACCRUE_SETTING(bool, batch_first, false);
  ACCRUE_SETTING(double, dropout, 0.0);
  ACCRUE_SETTING(bool, bidirectional, false);
};

struct GRUCellOptions {
  GRUCellOptions(std::int64_t inputs, std::int64_t width)
      : input_size_(inputs), hidden_size_(width) {}

  ACCRUE_SETTING(std::int64_t, input_size);
  ACCRUE_SETTING(std::int64_t, hidden_size);
  ACCRUE_SETTING(bool, bias, true);
};
using LSTMCellOptions = GRUCellOptions;

struct RNNCellOptions {
  using nonlinearity_t = init::NonlinearityType;

  RNNCellOptions(std::int64_t inputs, std::int64_t width)
      : input_size_(inputs), hidden_size_(width) {}

  ACCRUE_SETTING(std::int64_t, input_size);
  ACCRUE_SETTING(std::int64_t, hidden_size);
  ACCRUE_SETTING(bool, bias, true);
  /// kTanh or kReLU.
  ACCRUE_SETTING(nonlinearity_t, nonlinearity, kTanh);
};

}  // namespace nn

namespace detail {

namespace kernel {
enum class CellKind : std::uint8_t;
}

/// The base class of RNN, GRU and LSTM. A State is the pair (h, c), where c is undefined except in
/// an LSTM.
class RecurrentLayers : public nn::Module {
 public:
  void reset_parameters();
  /// Does nothing: no back end needs the weights in one block.
  void flatten_parameters() {}
  /// The parameters, in the order in which they are registered.
  std::vector<Tensor> all_weights() const { return weights_; }
  void pretty_print(std::ostream& out) const override;

  /// The options that the parameters were made for.
  nn::LSTMOptions options_base{0, 0};

 protected:
  using State = std::tuple<Tensor, Tensor>;
  using Packed = nn::utils::rnn::PackedSequence;

  explicit RecurrentLayers(std::string_view name) : Module(name) {}

  void build(kernel::CellKind kind, const nn::LSTMOptions& settings);
  std::tuple<Tensor, State> run(const Tensor& input, const std::optional<State>& first) const;
  std::tuple<Packed, State> run(const Packed& input, const std::optional<State>& first) const;

 private:
  State first_state(const Tensor& input, std::int64_t batch,
                    const std::optional<State>& given) const;
  std::tuple<Tensor, State> run_rows(Tensor rows, IntArrayRef batch_sizes,
                                     const State& first) const;

  kernel::CellKind kind_{};
  std::vector<Tensor> weights_;
};

/// The base class of RNNCell, GRUCell and LSTMCell.
class RecurrentCell : public nn::Module {
 public:
  void reset_parameters();
  void pretty_print(std::ostream& out) const override;

  Tensor weight_ih;  ///< [gates * hidden_size, input_size].
  Tensor weight_hh;  ///< [gates * hidden_size, hidden_size].
  Tensor bias_ih;    ///< [gates * hidden_size], or undefined.
  Tensor bias_hh;

 protected:
  using State = std::tuple<Tensor, Tensor>;

  explicit RecurrentCell(std::string_view name) : Module(name) {}

  void build(kernel::CellKind kind, const nn::GRUCellOptions& settings);
  State step(const Tensor& input, const std::optional<State>& old) const;

 private:
  kernel::CellKind kind_{};
};

}  // namespace detail

namespace nn {

/// Layers of h = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with relu.
class RNNImpl : public Cloneable<RNNImpl, detail::RecurrentLayers> {
 public:
  RNNImpl(std::int64_t input_size, std::int64_t hidden_size)
      : RNNImpl(RNNOptions(input_size, hidden_size)) {}
  explicit RNNImpl(const RNNOptions& settings);

  /// `input` is [steps, batch, input_size], and `hx` is [layers * directions, batch, hidden_size].
  /// Returns the last layer's h at every step, with the two directions concatenated, and the final
  /// state.
  std::tuple<Tensor, Tensor> forward(const Tensor& input, const Tensor& hx = {}) const;
  std::tuple<utils::rnn::PackedSequence, Tensor> forward_with_packed_input(
      const utils::rnn::PackedSequence& packed_input, const Tensor& hx = {}) const;
  void reset() override;

  RNNOptions options;
};
ACCRUE_LAYER(RNN);

/// A multi-layer GRU, whose `forward` is like RNN's. Each weight stacks the rows of the reset,
/// update and new gates, in that order.
class GRUImpl : public Cloneable<GRUImpl, detail::RecurrentLayers> {
 public:
  GRUImpl(std::int64_t input_size, std::int64_t hidden_size)
      : GRUImpl(GRUOptions(input_size, hidden_size)) {}
  explicit GRUImpl(const GRUOptions& settings);

  std::tuple<Tensor, Tensor> forward(const Tensor& input, const Tensor& hx = {}) const;
  std::tuple<utils::rnn::PackedSequence, Tensor> forward_with_packed_input(
      const utils::rnn::PackedSequence& packed_input, const Tensor& hx = {}) const;
  void reset() override;

  GRUOptions options;
};
ACCRUE_LAYER(GRU);

/// A multi-layer LSTM, whose `forward` is like RNN's but has the pair (h, c) as its state. Each
/// weight stacks the rows of the input, forget, cell and output gates, in that order.
class LSTMImpl : public Cloneable<LSTMImpl, detail::RecurrentLayers> {
 public:
  LSTMImpl(std::int64_t input_size, std::int64_t hidden_size)
      : LSTMImpl(LSTMOptions(input_size, hidden_size)) {}
  explicit LSTMImpl(const LSTMOptions& settings);

  std::tuple<Tensor, std::tuple<Tensor, Tensor>> forward(
      const Tensor& input, const std::optional<std::tuple<Tensor, Tensor>>& hx = {}) const;
  std::tuple<utils::rnn::PackedSequence, std::tuple<Tensor, Tensor>> forward_with_packed_input(
      const utils::rnn::PackedSequence& packed_input,
      const std::optional<std::tuple<Tensor, Tensor>>& hx = {}) const;
  void reset() override;

  LSTMOptions options;
};
ACCRUE_LAYER(LSTM);

/// One step of an RNN. `input` is [batch, input_size], or a vector for a single sample.
class RNNCellImpl : public Cloneable<RNNCellImpl, detail::RecurrentCell> {
 public:
  RNNCellImpl(std::int64_t input_size, std::int64_t hidden_size)
      : RNNCellImpl(RNNCellOptions(input_size, hidden_size)) {}
  explicit RNNCellImpl(const RNNCellOptions& settings);

  Tensor forward(const Tensor& input, const Tensor& hx = {}) const;
  void reset() override;

  RNNCellOptions options;
};
ACCRUE_LAYER(RNNCell);

/// One step of a GRU.
class GRUCellImpl : public Cloneable<GRUCellImpl, detail::RecurrentCell> {
 public:
  GRUCellImpl(std::int64_t input_size, std::int64_t hidden_size)
      : GRUCellImpl(GRUCellOptions(input_size, hidden_size)) {}
  explicit GRUCellImpl(const GRUCellOptions& settings);

  Tensor forward(const Tensor& input, const Tensor& hx = {}) const;
  void reset() override;

  GRUCellOptions options;
};
ACCRUE_LAYER(GRUCell);

/// One step of an LSTM. It takes the pair (h, c), and returns the next.
class LSTMCellImpl : public Cloneable<LSTMCellImpl, detail::RecurrentCell> {
 public:
  LSTMCellImpl(std::int64_t input_size, std::int64_t hidden_size)
      : LSTMCellImpl(LSTMCellOptions(input_size, hidden_size)) {}
  explicit LSTMCellImpl(const LSTMCellOptions& settings);

  std::tuple<Tensor, Tensor> forward(
      const Tensor& input, const std::optional<std::tuple<Tensor, Tensor>>& hx = {}) const;
  void reset() override;

  LSTMCellOptions options;
};
ACCRUE_LAYER(LSTMCell);

}  // namespace nn
}  // namespace accrue
