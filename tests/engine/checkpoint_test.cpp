// autograd::checkpoint: the same gradients for less memory.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using autograd::checkpoint;
using Block = std::function<Tensor(const Tensor&)>;

class CheckpointTest : public DeviceTest {
 protected:
  /// A layer with a parameter of its own and random numbers.
  Tensor layer(const Tensor& input) {
    ++calls;
    return dropout(linear(input, weight).tanh(), 0.5, true).sin();
  }

  /// The gradients of `x` and `weight`, then the next random numbers.
  variable_list outcome(const Block& block) {
    manual_seed(5);
    x.mutable_grad().reset();
    weight.mutable_grad().reset();
    const Tensor y = block(x);
    (y * rand_like(y)).sum().backward();
    return {x.grad(), weight.grad(), rand({4}, options())};
  }

  void expect_same_outcome(const Block& checkpointed, const Block& plain) {
    const variable_list expected = outcome(plain);
    calls = 0;
    const variable_list actual = outcome(checkpointed);
    for (int i = 0; i < 3; ++i) EXPECT_THAT(actual[i], IsCloseTo(expected[i], 1e-12)) << i;
  }

  const Tensor x = random_leaf({6, 4}, kFloat64);
  const Tensor weight = random_leaf({4, 4}, kFloat64);
  const Block one = [this](const Tensor& input) { return layer(input); };
  const Block two = [this](const Tensor& input) { return layer(layer(input)); };
  int calls = 0;
};

TEST_F(CheckpointTest, RecomputesOnceWithTheSameRandomNumbers) {
  expect_same_outcome([&](const Tensor& in) { return checkpoint(one, checkpoint(one, in)); }, two);
  EXPECT_EQ(calls, 4);
}

TEST_F(CheckpointTest, Nests) {
  const Block outer = [&](const Tensor& in) { return layer(checkpoint(two, layer(in))); };
  expect_same_outcome([&](const Tensor& in) { return checkpoint(outer, in); },
                      [&](const Tensor& in) { return two(two(in)); });
}

TEST_F(CheckpointTest, ParametersGetGradientsWhenNoInputNeedsOne) {
  manual_seed(5);
  const Tensor expected = grad_of(one(x.detach()).sum(), weight);
  manual_seed(5);
  EXPECT_THAT(grad_of(checkpoint(one, x.detach()).sum(), weight), IsCloseTo(expected, 0));
  EXPECT_FALSE(weight.grad().defined());
}

TEST_F(CheckpointTest, HasSecondDerivatives) {
  const auto function = [](const variable_list& in) {
    const Block block = [w = in[1]](const Tensor& input) { return mm(input.exp(), w).tanh(); };
    return checkpoint(block, in[0] * 0.5);
  };
  EXPECT_TRUE(autograd::gradgradcheck(
      function, {random_leaf({2, 2}, kFloat64), random_leaf({2, 2}, kFloat64)}));
}

TEST_F(CheckpointTest, TakesAndReturnsSeveralTensors) {
  const Tensor a = leaf(2);
  const Tensor b = leaf(3);
  const variable_list results = checkpoint(
      [](const Tensor& p, const Tensor& q) {
        return variable_list{p * p, q * q, p};
      },
      a, b);
  results[0].backward();
  (results[1] + results[2]).backward();
  EXPECT_THAT(a.grad(), Holds(5));
  EXPECT_THAT(b.grad(), Holds(6));
}

TEST_F(CheckpointTest, AllowsChangesInPlaceInside) {
  const Block block = [&](const Tensor& input) {
    const Tensor hidden = linear(input, weight);
    hidden[0].mul_(input[1]);
    return hidden.relu_() * input;
  };
  expect_same_outcome([&](const Tensor& in) { return checkpoint(block, in); }, block);
}

TEST_F(CheckpointTest, RetainedGraphRunsAgainAndAFreedOneDoesNot) {
  const Tensor loss = checkpoint(one, x).sum();
  backward_retaining(loss);
  const Tensor once = x.grad().clone();
  loss.backward();
  EXPECT_THAT(x.grad(), IsCloseTo(once * 2, 0));
  EXPECT_ERROR(loss.backward(), "retain_graph");
}

TEST_F(CheckpointTest, HooksRunOnce) {
  int runs = 0;
  const Block block = [&](const Tensor& input) {
    const Tensor hidden = layer(input);
    hidden.register_hook([&](const Tensor&) { runs += 1; });
    return hidden.exp();
  };
  weight.register_post_accumulate_grad_hook([&](const Tensor&) { runs += 100; });
  checkpoint(one, checkpoint(block, x)).sum().backward();
  EXPECT_EQ(runs, 101);
}

TEST_F(CheckpointTest, OnlyCallsTheFunctionWhenNothingIsRecorded) {
  const NoGradGuard no_grad;
  EXPECT_FALSE(checkpoint(one, x).requires_grad());
  EXPECT_EQ(calls, 1);
}

TEST_F(CheckpointTest, ChangedInputIsAnError) {
  const Tensor input = x * 1;
  const Tensor loss = checkpoint([](const Tensor& in) { return (in + 1).exp(); }, input).sum();
  input.zero_();
  EXPECT_ERROR(loss.backward(), "checkpoint", "in place");
}

TEST_F(CheckpointTest, ChangedParameterIsAnError) {
  const Tensor loss = checkpoint(one, x).sum();
  weight.detach().add_(1);
  EXPECT_ERROR(loss.backward(), "in place");
}

TEST_F(CheckpointTest, SavedTensorChangedInsideIsAnError) {
  const Block block = [](const Tensor& input) { return input.exp().add_(1); };
  EXPECT_ERROR(checkpoint(block, x).sum().backward(), "in place");
}

TEST_F(CheckpointTest, DifferentWorkTheSecondTimeIsAnError) {
  const Block fewer = [&](const Tensor& in) { return calls++ == 0 ? in.exp().exp() : in.exp(); };
  EXPECT_ERROR(checkpoint(fewer, x).sum().backward(), "checkpoint");
  const Block smaller = [&](const Tensor& in) { return in.narrow(0, 0, ++calls).exp(); };
  EXPECT_ERROR(checkpoint(smaller, x).sum().backward(), "checkpoint", "[3, 4]", "[4, 4]");
}

TEST_F(CheckpointTest, ThrowInEitherCallLeavesNoTrace) {
  const variable_list expected = outcome(two);
  for (const int failing_call : {1, 2}) {
    calls = 0;
    const Block block = [&](const Tensor& input) {
      if (calls + 1 == failing_call) throw std::domain_error("from the block");
      return layer(input);
    };
    EXPECT_THROW(checkpoint(block, x).sum().backward(), std::domain_error);
    EXPECT_THAT(outcome(two)[1], IsCloseTo(expected[1], 0));
  }
}

TEST_F(CheckpointTest, KeepsOneSegmentsActivationsAtATime) {
  const Tensor input = random_leaf({1 << 14});
  const Block segment = [](Tensor hidden) {
    for (int i = 0; i < 8; ++i) hidden = hidden.tanh();
    return hidden;
  };
  const auto peak_tensors = [&](const Block& run_segment) {
    reset_peak_memory(device());
    const std::int64_t start = memory_stats(device()).in_use;
    Tensor hidden = input;
    for (int i = 0; i < 8; ++i) hidden = run_segment(hidden);
    grad_of(hidden.sum(), input);
    return static_cast<std::size_t>(memory_stats(device()).peak - start) / input.nbytes();
  };
  EXPECT_GE(peak_tensors(segment), 64U);
  EXPECT_LE(peak_tensors([&](const Tensor& in) { return checkpoint(segment, in); }), 8U + 8 + 4);
}

TEST_F(CheckpointTest, FunctionMayTakeGradientsItself) {
  const Block block = [](const Tensor& in) { return recorded_grad_of(in.sin().sum(), in) * in; };
  expect_same_outcome([&](const Tensor& in) { return checkpoint(block, layer(in)); },
                      [&](const Tensor& in) { return block(layer(in)); });
}

TEST_F(CheckpointTest, FunctionThatReadsSomethingElseWhenRunAgainIsAnError) {
  const Tensor unit = leaf(1), zero = leaf(0);
  const Tensor adapters[] = {leaf(2), leaf(5)}, constants[] = {constant(2), constant(5)};
  int active = 0;
  const auto run = [&](const Tensor& input, const Block& block) {
    active = 0;
    const Tensor first = checkpoint(block, input);
    active = 1;
    (first + checkpoint(block, input)).backward();
    synchronize(device());
  };
  const Block adapted = [&](const Tensor& in) { return (in * adapters[active]).pow(2); };
  const Block blocks[] = {[&](const Tensor& in) { return (in * adapters[active]).pow(2); },
                          [&](const Tensor& in) { return (in + constants[active]).pow(2); },
                          [&](const Tensor& in) { return (in * constants[active]) * 0; },
                          [&](const Tensor& in) {
                            return ((in + indices({0, 1})) * (active + 2)).softmax(0).sum();
                          },
                          [&](const Tensor& in) {
                            return where(indices({0, 1}) == active, in, 0).sum();
                          },
                          [&](const Tensor& in) {
                            return (in + full({40, 3, 50}, active, options())).exp().sum();
                          }};
  for (const Block& block : blocks) {
    EXPECT_ERROR(run(unit, block), "checkpoint", "other values");
    EXPECT_ERROR(run(zero, block), "checkpoint", "other values");
  }
}

TEST_F(CheckpointTest, ChangeThatBackwardDoesNotReadIsNoError) {
  Tensor total = zeros({}, options(kFloat64));
  for (int i = 0; i < 3; ++i)
    total = checkpoint([&](const Tensor& in) { return total + in.exp().sum(); }, x);
  total.backward();
  EXPECT_THAT(x.grad(), IsCloseTo(3 * x.detach().exp(), 1e-12));
}

}  // namespace
}  // namespace accrue::test
