// Recurrent layers and packed sequences. The conformance suite compares them with libtorch's.
#include <cmath>
#include <sstream>

#include "runtime/ops/recurrent.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

namespace rnn = nn::utils::rnn;
using detail::CellKind;

using Tensors = std::vector<Tensor>;

/// One direction of a layer, on sequences of the lengths 4, 2 and 1.
struct FusedLayer {
  /// The input, h, c and the weights. Those that the layer lacks are undefined.
  Tensors operands(ScalarType type) const {
    const std::int64_t rows = gate_count(kind) * width, out = projects ? 2 : width;
    const auto made = [&](IntArrayRef sizes, bool is_present = true) {
      return is_present ? (rand(sizes, DeviceTest::options(kFloat64)) - 0.5)
                              .to(kBFloat16)
                              .to(type)
                              .requires_grad_()
                        : Tensor();
    };
    manual_seed(3);
    return {made({7, 2}),
            made({3, out}),
            made({3, width}, kind == CellKind::Lstm),
            made({rows, 2}),
            made({rows, out}),
            made({rows}, !projects),
            made({rows}, !projects),
            made({2, width}, projects)};
  }

  /// All the results in one vector.
  Tensor run(const Tensors& x, bool is_fused = true) const {
    const detail::Recurrence how{"layer", "LayerBackward0", kind, {3, 2, 1, 1}, reverse};
    const detail::RecurrentWeights weights{x[3], x[4], x[5], x[6], x[7]};
    const auto [output, last] =
        is_fused ? detail::recurrent_layer(how, x[0], {x[1], x[2]}, weights)
                 : detail::composite::recurrent_layer(how, x[0], {x[1], x[2]}, weights);
    return cat(
        {output.flatten(), last.h.flatten(), (last.c.defined() ? last.c : last.h).flatten()});
  }

  CellKind kind;
  bool reverse;
  std::int64_t width = 19;
  bool projects = false;
};

constexpr FusedLayer kFusedLayers[] = {{CellKind::Tanh, false}, {CellKind::Relu, true},
                                       {CellKind::Gru, false},  {CellKind::Gru, true},
                                       {CellKind::Lstm, false}, {CellKind::Lstm, true, 3, true}};

class Recurrent : public DeviceTest {
 protected:
  static Tensors defined_ones(Tensors all) {
    std::erase_if(all, [](const Tensor& each) { return !each.defined(); });
    return all;
  }
  static Tensor seed_like(const Tensor& result) {
    return arange(result.numel(), result.options().dtype(kFloat32))
        .sin()
        .to(kBFloat16)
        .to(result.dtype());
  }
  template <class Holder>
  static Holder placed(Holder module) {
    module->to(device());
    return module;
  }
  static void expect_close(const Tensors& actual, const Tensors& expected,
                           double tolerance = 1e-5) {
    ASSERT_EQ(actual.size(), expected.size());
    for (std::size_t i = 0; i < actual.size(); ++i) {
      EXPECT_THAT(actual[i], IsCloseTo(expected[i], tolerance)) << "tensor " << i;
    }
  }
};

TEST_F(Recurrent, CellsFollowTheirFormulas) {
  const auto logistic = [](double x) { return 1 / (1 + std::exp(-x)); };
  // Gate k gets (k + 1) / 4 from the input, and 2 * h - 0.25 from the state.
  const auto prepared = [](const auto& cell) {
    const NoGradGuard no_grad;
    cell->weight_ih.copy_(arange(1, cell->weight_ih.size(0) + 1).view({-1, 1}) / 4);
    cell->weight_hh.fill_(2);
    cell->bias_ih.zero_();
    cell->bias_hh.fill_(-0.25);
    return placed(cell);
  };
  const Tensor x = constant({1.0}), h = constant({0.5}), c = constant({-2.0});
  EXPECT_THAT(prepared(nn::RNNCell(1, 1))(x, h), Holds({std::tanh(1.0)}, 1e-6));
  EXPECT_THAT(prepared(nn::RNNCell(nn::RNNCellOptions(1, 1).nonlinearity(kReLU)))(x * 3),
              Holds({0.5}));
  const double fresh = std::tanh(0.75 + logistic(1) * 0.75);
  EXPECT_THAT(prepared(nn::GRUCell(1, 1))(x, h),
              Holds({fresh + logistic(1.25) * (0.5 - fresh)}, 1e-6));
  const auto [next_h, next_c] = prepared(nn::LSTMCell(1, 1))(x, std::tuple(h, c));
  const double memory = -2 * logistic(1.25) + logistic(1) * std::tanh(1.5);
  EXPECT_THAT(next_c, Holds({memory}, 1e-6));
  EXPECT_THAT(next_h, Holds({logistic(1.75) * std::tanh(memory)}, 1e-6));
}

TEST_F(Recurrent, KernelsAgreeWithTheComposite) {
  const std::pair<ScalarType, double> tolerances[] = {
      {kFloat64, 1e-12}, {kFloat32, 1e-5}, {kFloat16, 0x1p-9}, {kBFloat16, 0x1p-6}};
  for (const FusedLayer& layer : kFusedLayers) {
    const Tensors exact = layer.operands(kFloat64);
    const Tensor expected = layer.run(exact, false);
    const Tensors grads = autograd::grad({expected}, defined_ones(exact), {seed_like(expected)});
    for (const auto& [type, tolerance] : tolerances) {
      SCOPED_TRACE(testing::Message() << "layer " << &layer - kFusedLayers << " in " << type);
      const Tensors operands = layer.operands(type);
      const Tensor result = layer.run(operands);
      EXPECT_EQ(result.dtype(), type);
      EXPECT_THAT(result, IsCloseTo(expected, tolerance));
      result.backward(seed_like(result), true);
      result.backward(seed_like(result));
      Tensors halves;
      for (const Tensor& each : defined_ones(operands)) halves.push_back(each.grad() / 2);
      expect_close(halves, grads, tolerance);
    }
  }
}

TEST_F(Recurrent, AGradientDoesNotDependOnWhichOthersAreWanted) {
  for (const FusedLayer& layer :
       {FusedLayer{CellKind::Gru, true, 2}, FusedLayer{CellKind::Lstm, false, 2}}) {
    const Tensors operands = layer.operands(kFloat32);
    const Tensors variables = defined_ones(operands);
    const Tensors together = autograd::grad({layer.run(operands).sum()}, variables);
    for (std::size_t i = 0; i < variables.size(); ++i) {
      for (const Tensor& each : variables) each.requires_grad_(each.is_same(variables[i]));
      expect_close(autograd::grad({layer.run(operands).sum()}, {variables[i]}), {together[i]}, 0);
    }
  }
}

TEST_F(Recurrent, SecondDerivativesAreTheComposites) {
  for (const FusedLayer& layer :
       {FusedLayer{CellKind::Gru, false, 2}, FusedLayer{CellKind::Lstm, true, 3, true}}) {
    const Tensors operands = layer.operands(kFloat64);
    const Tensors variables = defined_ones(operands);
    const auto second = [&](bool is_fused) {
      Tensors squares;
      for (const Tensor& each : autograd::grad({layer.run(operands, is_fused).pow(2).sum()},
                                               variables, {}, true, true)) {
        squares.push_back(each.pow(2).sum());
      }
      return autograd::grad({stack(squares).sum()}, variables);
    };
    expect_close(second(true), second(false), 1e-10);
  }
}

TEST_F(Recurrent, ALayerIsItsCellInALoop) {
  const nn::LSTM layer =
      placed(nn::LSTM(nn::LSTMOptions(2, 3).batch_first(true).bidirectional(true)));
  const Tensor x = randn({2, 4, 2}, options());
  const auto [output, last] = layer(x);
  for (const int direction : {0, 1}) {
    const nn::LSTMCell cell = placed(nn::LSTMCell(2, 3));
    for (int i = 0; i < 4; ++i)
      cell->parameters()[i].set_data(layer->all_weights()[4 * direction + i]);
    std::optional<std::tuple<Tensor, Tensor>> state;
    for (int done = 0; done < 4; ++done) {
      const int t = direction == 0 ? done : 3 - done;
      state = cell(x.select(1, t), state);
      EXPECT_THAT(output.select(1, t).chunk(2, 1)[direction], IsCloseTo(std::get<0>(*state)));
    }
    EXPECT_THAT(std::get<1>(last)[direction], IsCloseTo(std::get<1>(*state)));
  }
}

TEST_F(Recurrent, APackedSequenceGetsWhatItWouldAlone) {
  const nn::GRU layer = placed(nn::GRU(nn::GRUOptions(2, 3).num_layers(2).bidirectional(true)));
  const Tensors sequences = {random_leaf({1, 2}), random_leaf({3, 2}), random_leaf({2, 2})};
  const Tensor first = randn({4, 3, 3}, options());
  const auto [packed, last] =
      layer->forward_with_packed_input(rnn::pack_sequence(sequences, false), first);
  const auto [padded, lengths] = rnn::pad_packed_sequence(packed, true, -7, 4);
  EXPECT_THAT(lengths, Holds({1, 3, 2}));
  const Tensors grads = autograd::grad({padded.sum()}, sequences);
  for (int i = 0; i < 3; ++i) {
    const auto [output, own_last] = layer(sequences[i].unsqueeze(1), first.narrow(1, i, 1));
    EXPECT_THAT(padded[i].slice(0, 0, output.size(0)), IsCloseTo(output.squeeze(1)));
    EXPECT_THAT(padded[i].slice(0, output.size(0)), IsAll(-7));
    EXPECT_THAT(last.narrow(1, i, 1), IsCloseTo(own_last));
    expect_close({grads[i]}, autograd::grad({output.sum()}, {sequences[i]}));
  }
}

TEST_F(Recurrent, DropoutComesBetweenLayersInTraining) {
  const nn::RNN layer = placed(nn::RNN(nn::RNNOptions(2, 3).num_layers(2).dropout(1)));
  const Tensor x = randn({2, 1, 2}, options());
  const auto same_output = [&] { return equal(std::get<0>(layer(x)), std::get<0>(layer(-x))); };
  EXPECT_TRUE(same_output());
  EXPECT_NE(std::get<0>(layer(x)).abs().sum().item<float>(), 0);
  layer->eval();
  EXPECT_FALSE(same_output());
  const Warnings warnings;
  const nn::GRU single(nn::GRUOptions(2, 3).dropout(0.5));
  EXPECT_THAT(warnings.messages(), testing::ElementsAre(testing::HasSubstr("GRU: dropout")));
}

TEST_F(Recurrent, ACloneHasItsOwnWeights) {
  const nn::LSTM layer = placed(nn::LSTM(nn::LSTMOptions(2, 3).proj_size(2)));
  const auto copy = std::dynamic_pointer_cast<nn::LSTMImpl>(layer->clone());
  const Tensor x = randn({2, 1, 2}, options());
  const Tensor expected = std::get<0>(layer(x));
  layer->reset_parameters();
  EXPECT_THAT(std::get<0>(copy->forward(x)), IsCloseTo(expected, 0));
  EXPECT_FALSE(equal(std::get<0>(layer(x)), expected));
  const nn::GRUCell cell = placed(nn::GRUCell(2, 3));
  EXPECT_THAT(cell->clone()->as<nn::GRUCell>()->forward(x[0]), IsCloseTo(cell(x[0]), 0));
}

TEST_F(Recurrent, ModulesPrintTheirOptions) {
  std::ostringstream text;
  text << nn::LSTM(nn::LSTMOptions(2, 4).proj_size(3).batch_first(true)) << '\n'
       << nn::RNNCell(nn::RNNCellOptions(2, 4).bias(false).nonlinearity(kReLU));
  EXPECT_THAT(text.str(),
              testing::HasSubstr("LSTM(input_size=2, hidden_size=4, num_layers=1, bias=true, "
                                 "batch_first=true, dropout=0, bidirectional=false, proj_size=3)"));
  EXPECT_THAT(text.str(), testing::HasSubstr("RNNCell(2, 4, bias=false, nonlinearity=kReLU)"));
}

TEST_F(Recurrent, MicroBatchesAndCheckpointsGiveTheWholeGradient) {
  const nn::LSTM layer = placed(nn::LSTM(2, 3));
  const Tensor x = randn({3, 4, 2}, options());
  const auto loss = [&](const Tensors& in) {
    return Tensors{std::get<0>(layer(in[0])).pow(2).sum()};
  };
  const Tensors expected = autograd::grad({loss({x})[0] / 4}, layer->parameters());
  Accumulator acc(layer->parameters(), {.steps = 2});
  acc.backward_sum(loss({x.narrow(1, 0, 1)})[0], 1);
  ASSERT_TRUE(acc.backward_sum(autograd::checkpoint(loss, {x.narrow(1, 1, 3)})[0], 3));
  Tensors grads;
  for (const Tensor& each : layer->parameters()) grads.push_back(each.grad());
  expect_close(grads, expected);
}

TEST_F(Recurrent, ASplitInvariantWindowRefusesLayersAndTakesCells) {
  const Tensor x = randn({5, 2, 2}, options());
  {
    const nn::GRU layer = placed(nn::GRU(nn::GRUOptions(2, 3).batch_first(true)));
    Accumulator acc(layer->parameters(), {.steps = 1, .split_invariant = true});
    EXPECT_ERROR(acc.backward_sum(std::get<0>(layer(x)).sum(), 5), "GRU", "split-invariant",
                 "GRUCell");
  }
  const nn::LSTMCell cell = placed(nn::LSTMCell(2, 3));
  const Tensor table = random_leaf({3, 3});
  const Tensor ids = indices({2, 0, 2, -1, 1});
  Tensors parameters = cell->parameters();
  parameters.push_back(table);
  const auto gradient = [&](const std::vector<std::int64_t>& split) {
    Accumulator acc(parameters, {.steps = std::ssize(split), .split_invariant = true});
    for (std::size_t i = 0; i < split.size(); ++i) {
      const Tensor part = x.split(split)[i];
      const Tensor h = std::get<0>(cell(part.select(1, 1), cell(part.select(1, 0))));
      acc.backward_sum((h * table.index({ids.split(split)[i]})).cumsum(1).sum(), split[i]);
    }
    Tensors grads;
    for (const Tensor& each : parameters)
      grads.push_back(std::exchange(each.mutable_grad(), {}).clone());
    return grads;
  };
  expect_close(gradient({2, 1, 2}), gradient({5}), 0);
}

TEST_F(Recurrent, AnEmptyBatchWorks) {
  const nn::LSTM layer = placed(nn::LSTM(2, 3));
  const Tensor output = std::get<0>(layer(zeros({5, 0, 2}, options())));
  EXPECT_EQ(output.sizes(), IntArrayRef({5, 0, 3}));
  output.sum().backward();
  for (const Tensor& each : layer->parameters()) EXPECT_THAT(each.grad(), IsAll(0));
}

TEST_F(Recurrent, BadArgumentsAreNamed) {
  EXPECT_ERROR(nn::LSTM(2, 0), "LSTM", "hidden_size is 0");
  EXPECT_ERROR(nn::GRUCell(-1, 2), "GRUCell", "input_size is -1");
  EXPECT_ERROR(nn::GRU(nn::GRUOptions(2, 3).num_layers(0)), "GRU", "num_layers is 0");
  EXPECT_ERROR(nn::GRU(nn::GRUOptions(2, 3).dropout(2)), "GRU", "dropout is 2");
  EXPECT_ERROR(nn::LSTM(nn::LSTMOptions(2, 3).proj_size(3)), "LSTM", "proj_size is 3");
  EXPECT_ERROR(nn::RNN(nn::RNNOptions(2, 3).nonlinearity(kSigmoid)), "RNN", "kTanh or kReLU");

  const nn::LSTM layer = placed(nn::LSTM(2, 3));
  const Tensor x = zeros({4, 2, 2}, options());
  const Tensor h = zeros({1, 2, 3}, options());
  EXPECT_ERROR(layer(Tensor()), "LSTM", "undefined");
  EXPECT_ERROR(layer(x[0]), "LSTM", "[steps, batch, input_size]", "[2, 2]");
  EXPECT_ERROR(layer(x.slice(0, 4)), "LSTM", "at least one step");
  EXPECT_ERROR(layer(h), "LSTM", "[1, 2, 3]", "input_size, which is 2");
  EXPECT_ERROR(layer(x.to(kFloat64)), "LSTM", "weight_ih", "float64");
  EXPECT_ERROR(layer(x, std::tuple(h, h[0])), "LSTM", "cell state", "[2, 3]", "[1, 2, 3]");
  EXPECT_ERROR(placed(nn::GRUCell(2, 3))(x[0], h), "GRUCell", "hidden state", "[1, 2, 3]",
               "[2, 3]");

  EXPECT_ERROR(rnn::pack_padded_sequence(x, tensor({1, 2})), "[1, 2]", "enforce_sorted");
  EXPECT_ERROR(rnn::pack_padded_sequence(x, tensor({5, 2})), "a length is 5", "[1, 4]");
  EXPECT_ERROR(rnn::pack_padded_sequence(x, tensor({2, 0})), "a length is 0");
  EXPECT_ERROR(rnn::pack_padded_sequence(x, tensor({2, 2, 2})), "[4, 2, 2]", "3 sequences");
  EXPECT_ERROR(rnn::pad_packed_sequence(rnn::pack_sequence({x}), false, 0, 3), "total_length is 3");
  EXPECT_ERROR(rnn::pad_sequence({x, h}), "pad_sequence", "[4, 2, 2]", "[1, 2, 3]");
  EXPECT_ERROR(rnn::pad_sequence({x}, false, 0, "up"), "\"up\"");
  for (const Tensor& sizes : {tensor({1, 3}), tensor({3, 2}), tensor({2, 1})}) {
    EXPECT_ERROR(layer->forward_with_packed_input(rnn::PackedSequence(x.select(1, 0), sizes)),
                 "LSTM", "batch_sizes");
  }
}

// These layers are large enough for threads to share out their samples.
TEST(RecurrentThreads, TheCountChangesNoBit) {
  manual_seed(2);
  const Tensor x = randn({9, 13, 5}, requires_grad());
  const Tensor lengths = randint(5, 10, {13});
  const auto check = [&](const auto& layer) {
    const auto results = [&](int threads, ScalarType type) {
      const int before = get_num_threads();
      set_num_threads(threads);
      layer->to(type);
      const auto packed = rnn::pack_padded_sequence(x.to(type), lengths, false, false);
      const Tensor output = std::get<0>(layer->forward_with_packed_input(packed)).data();
      const Tensors grads = autograd::grad({output.pow(2).sum()}, {x, layer->all_weights()[1]});
      set_num_threads(before);
      return cat({output.flatten(), grads[0].flatten(), grads[1].flatten()});
    };
    const Tensor alone = results(1, kFloat32);
    EXPECT_TRUE(equal(results(2, kFloat32), alone));
    EXPECT_TRUE(equal(results(3, kFloat32), alone));
    EXPECT_THAT(alone, IsCloseTo(results(1, kFloat64), 1e-5));
  };
  check(nn::LSTM(nn::LSTMOptions(5, 75).proj_size(60).bidirectional(true)));
  check(nn::GRU(nn::GRUOptions(5, 75).bidirectional(true)));
}

}  // namespace
}  // namespace accrue::test
