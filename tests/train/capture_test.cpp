// Captured micro-batches. The reference is the same program with eager ones, bit for bit.
#include <accrue/checkpoint.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <thread>

#include "tests/streams/support.h"

namespace {

/// A language model in small: a tied table, attention, dropout, and a branch on another stream.
struct Net : nn::Module {
  Net(TensorOptions options, bool on_two_streams) : side(options.device()), forks(on_two_streams) {
    table = register_parameter("table", randn({11, 8}).to(options));
    weight = register_parameter("weight", (randn({24, 8}) / 3).to(options));
    bias = register_parameter("bias", randn({24}).to(options));
    scale = register_parameter("scale", randn({8}).to(options));
    unused = register_parameter("unused", randn({3}).to(options));
    ids = zeros({2, 5}, options.dtype(kInt64));
  }

  Tensor loss() const {
    const Tensor x = embedding(table, ids);
    const std::vector<Tensor> parts = linear(x, weight, bias).view({2, 5, 3, 8}).chunk(3, 2);
    const Tensor mixed =
        scaled_dot_product_attention(parts[0].transpose(1, 2), parts[1].transpose(1, 2),
                                     parts[2].transpose(1, 2), {}, 0.25, true);
    const auto branch = [&] { return dropout(layer_norm(x, {8}, scale), 0.5, true); };
    const Tensor y = mixed.view({2, 5, 8}) + (forks ? fork_join(side, branch) : branch());
    return linear_cross_entropy(y, table, ids);
  }

  Tensor table, weight, bias, scale, unused, ids;
  Stream side;
  bool forks;
};

struct Recipe {
  explicit Recipe(unsigned number) : seed(number) {
    std::mt19937 random(seed);
    type = random() % 2 == 0 ? kFloat32 : kBFloat16;
    forks = random() % 2 == 0;
    options.steps = 3;
    options.precision = static_cast<Precision>(random() % 4);
    options.flat = random() % 3 == 0;
    if (random() % 2 == 0) options.max_norm = 0.5;
    if (random() % 2 == 0) options.loss_scaling = LossScaling{.initial = 4, .growth_interval = 1};
    first_replay = static_cast<int>(random() % 3);
  }

  unsigned seed;
  ScalarType type;
  bool forks;
  AccumulatorOptions options;
  int first_replay;
};

/// Returns every window's gradients, and at the end the parameters and some random numbers.
variable_list train(const Recipe& recipe, Device device, bool replays) {
  std::mt19937 random(recipe.seed);
  manual_seed(recipe.seed);
  Net net(TensorOptions(recipe.type).device(device), recipe.forks);
  optim::SGD optimizer(net.parameters(), optim::SGDOptions(0.1));
  Accumulator acc(net.parameters(), recipe.options);
  const std::string path = testing::TempDir() + "accrue-capture-" + std::to_string(getpid());
  const TrainingState state{&net, &optimizer, &acc};
  const Stream main = current_stream(device), other(device);

  std::optional<CapturedMicroBatch> step;
  variable_list seen;
  for (int i = 0; i < 9; ++i) {
    if (replays && i == recipe.first_replay) step = acc.capture([&] { return net.loss(); });
    net.ids.copy_(randint(0, 11, {2, 5}, kInt64));
    const auto weight = static_cast<double>(i % 3 == 1 ? random() % 3 : 1 + random() % 7);
    const bool is_eager = random() % 4 == 0 || !step;
    const Stream stream = random() % 3 == 0 ? other : main;
    stream.wait_stream(main);
    const bool ends =
        on(stream, [&] { return is_eager ? acc.backward(net.loss(), weight) : (*step)(weight); });
    main.wait_stream(stream);
    EXPECT_EQ(ends, i % 3 == 2);
    if (ends) {
      EXPECT_FALSE(net.unused.grad().defined());
      for (const Tensor& each : {net.table, net.weight, net.bias, net.scale}) {
        each.grad().record_stream(main);
        seen.push_back(each.grad().cpu().clone());
      }
      optimizer.step();
      if (random() % 2 == 0) optimizer.zero_grad(random() % 2 == 0);
    }

    const unsigned between = random() % 4;
    if (between == 0) empty_cache(device);
    if (between == 1) full({1000}, NAN, TensorOptions(device));
    if (between != 2) continue;
    save_checkpoint(path, state);
    acc.discard();
    net.weight.detach().zero_();
    load_checkpoint(path, state);
    std::remove(path.c_str());
  }
  for (const Tensor& each : net.parameters()) seen.push_back(each.detach().cpu());
  seen.push_back(rand({3}));
  return seen;
}

void expect_replays_as_eager(unsigned seed, Device device) {
  const Warnings several_streams;
  const Recipe recipe(seed);
  const variable_list eager = train(recipe, device, false), replayed = train(recipe, device, true);
  ASSERT_EQ(replayed.size(), eager.size());
  for (std::size_t i = 0; i < eager.size(); ++i) {
    ASSERT_TRUE(eager[i].isfinite().all().item<bool>());
    ASSERT_THAT(replayed[i], IsCloseTo(eager[i], 0)) << "seed " << seed << ", result " << i;
  }
}

class Captures : public DeviceTest {};

TEST_F(Captures, ReplaysGiveTheBitsOfEagerMicroBatches) {
  for (unsigned seed = 0; seed < 12; ++seed) expect_replays_as_eager(seed, device());
}

TEST_F(Captures, FourReplaysSumToTheirWeightedMean) {
  const Tensor w = leaf({1, 2}), x = constant({0, 0});
  Accumulator acc({w}, {.steps = 4});
  const CapturedMicroBatch step = acc.capture([&] { return (w * x).sum(); });
  EXPECT_FALSE(w.grad().defined());
  for (int window = 1; window < 3; ++window) {
    for (int i = 1; i <= 4; ++i) {
      x.fill_(10 * i * window);
      EXPECT_EQ(step(i), i == 4);
    }
    EXPECT_THAT(w.grad(), IsAll(30 * window, 1e-6));
  }
  EXPECT_ERROR(step(-1), "CapturedMicroBatch", "weight is -1");
}

TEST_F(Captures, ItFollowsAMovedAccumulatorAndNoticesADestroyedOne) {
  const Tensor w = leaf(1);
  Accumulator first({w});
  const CapturedMicroBatch step = first.capture([&] { return w * 3; });
  std::optional<Accumulator> second(std::move(first));
  ASSERT_TRUE(step());
  EXPECT_THAT(w.grad(), IsAll(3));
  second.reset();
  EXPECT_ERROR(step(), "Accumulator has been destroyed");
}

/// These need a graph, which the CPU does not make. Each starts with a window open.
class Graphs : public DeviceTest {
 protected:
  void SetUp() override {
    if (device().is_cpu()) GTEST_SKIP() << "the CPU calls the function for each replay";
    DeviceTest::SetUp();
    acc.backward(loss());
  }

  Tensor loss() const { return (w * x).sum(); }

  /// The first micro-batch's gradient was 2, and eager work goes on.
  void expect_window_intact() {
    ASSERT_EQ(acc.position(), 1);
    ASSERT_TRUE(acc.backward((w * 4).sum()));
    EXPECT_THAT(w.grad(), IsAll(3));
  }

  const Tensor w = leaf({1, 1});
  const Tensor x = constant({2, 2});
  Accumulator acc{{w}, {.steps = 2}};
};

TEST_F(Graphs, WhatAReplayCouldNotDoIsRefusedByName) {
  const auto with = [&](const std::function<void()>& action) {
    acc.capture([&] {
      action();
      return loss();
    });
  };
  Event before;
  before.record(current_stream(device()));
  EXPECT_ERROR(with([&] { x.sum().item<float>(); }), "item", "inside a capture", "after a replay");
  EXPECT_ERROR(with([&] { x.cpu(); }), "inside a capture");
  EXPECT_ERROR(with([&] { synchronize(device()); }), "synchronize", "inside a capture");
  EXPECT_ERROR(with([&] { current_stream(device()).query(); }), "query", "inside a capture");
  EXPECT_ERROR(with([&] { ones({2}).to(device()); }), "cannot be copied to the device");
  EXPECT_ERROR(with([&] { rand({2}); }), "rand", "drawn on the CPU");
  EXPECT_ERROR(with([&] { manual_seed(3); }), "manual_seed", "inside a capture");
  EXPECT_ERROR(with([&] { current_stream(device()).wait_event(before); }), "outside this capture");
  EXPECT_ERROR(with([&] { acc.backward(loss()); }), "own backward pass or capture");
  EXPECT_ERROR(with([&] { loss().backward(); }), "only compute the loss");
  EXPECT_ERROR(with([&] { w.mutable_grad().reset(); }), "only compute the loss");
  EXPECT_ERROR(acc.capture([&] { return w * x; }), "must be a scalar");
  EXPECT_ERROR(acc.capture(nullptr), "function is empty");
  EXPECT_THROW(with([] { throw std::bad_cast(); }), std::bad_cast);

  const Tensor unlisted = leaf({1, 1});
  EXPECT_ERROR(acc.capture([&] { return (w * unlisted).sum(); }), "not one of the Accumulator's");
  EXPECT_FALSE(unlisted.grad().defined());
  const auto hooked = [&] {
    const Tensor y = w * x;
    y.register_hook([](const Tensor& grad) { return grad * 2; });
    return y.sum();
  };
  EXPECT_ERROR(acc.capture(hooked), "MulBackward0 has a hook");
  const unsigned key = w.register_post_accumulate_grad_hook([](const Tensor&) {});
  EXPECT_ERROR(with([] {}), "has a hook");
  w.remove_hook(key);

  const Tensor next = rand({2});
  manual_seed(0);
  EXPECT_THAT(next, IsCloseTo(rand({2}), 0));
  expect_window_intact();
}

TEST_F(Graphs, ReplayIsRefusedOnceItsTensorsHaveChanged) {
  const Tensor factor = tensor(1.0);
  const CapturedMicroBatch step = acc.capture([&] { return loss() * factor; });
  const Tensor old_w = w.detach(), old_x = x.detach();
  w.set_data(old_w.clone());
  EXPECT_ERROR(step(), "CapturedMicroBatch", "parameter", "has moved");
  w.set_data(old_w.view({1, 2}));
  EXPECT_ERROR(step(), "[1, 2]", "changed its shape");
  w.set_data(old_w);
  x.set_data(old_x.clone());
  EXPECT_ERROR(step(), "has moved", "copy_");
  x.set_data(old_x);
  w.requires_grad_(false);
  EXPECT_ERROR(step(), "frozen");
  w.requires_grad_(true);
  const unsigned key = w.register_hook([](const Tensor& grad) { return grad; });
  EXPECT_ERROR(step(), "has a hook");
  w.remove_hook(key);
  factor.fill_(2);
  EXPECT_ERROR(step(), "or value");
  expect_window_intact();
  w.set_grad_buffer(zeros({2}, options()));
  EXPECT_ERROR(step(), "another buffer");
}

TEST_F(Graphs, ReplayRunsNoCodeAndKeepsItsResultsAndSideEffects) {
  int calls = 0;
  Tensor last;
  const Tensor total = zeros({}, options());
  const CapturedMicroBatch step = acc.capture([&] {
    ++calls;
    last = on_backward(loss(), [&] { ++calls; });
    total.add_(last.detach());
    return last;
  });
  EXPECT_EQ(calls, 3) << "two forward passes, and the recorded backward pass";
  calls = 0;
  total.zero_();
  const Tensor stale = (leaf(1) * total).sum();
  x.fill_(4);
  ASSERT_TRUE(step());
  EXPECT_THAT(w.grad(), IsAll(3));
  x.fill_(5);
  step();
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(last, IsAll(10));
  EXPECT_THAT(total, IsAll(18));
  EXPECT_ERROR(stale.backward(), "version");
}

TEST_F(Graphs, ReplayNoticesAnInputThatTheProgramHasReplaced) {
  const Tensor all = constant({2, 2, 2});
  for (const int use : {0, 1, 2}) {
    Tensor input = all.narrow(0, 1, 2);
    const CapturedMicroBatch step = acc.capture([&] {
      return (w * (use == 0 ? input : use == 1 ? input.detach() : input.view({1, 2}))).sum();
    });
    const Tensor old = input.detach();
    input.set_data(x);
    EXPECT_ERROR(step(), "has moved");
    input.set_data(old);
    input.requires_grad_();
    EXPECT_ERROR(step(), "frozen or unfrozen");
    input = x;
    EXPECT_ERROR(step(), "assigned to or destroyed", "copy_");
  }
  expect_window_intact();
}

TEST_F(Graphs, StateThatNoReplayWouldComputeAgainIsRefused) {
  Tensor state = constant({1, 1});
  const auto recurrent = [&] {
    const Tensor y = w * state;
    state = y.detach();
    return y.sum();
  };
  EXPECT_ERROR(acc.capture(recurrent), "Accumulator::capture", "assigned to");
  const Tensor earlier = w.exp();
  EXPECT_ERROR(acc.capture([&] { return earlier.sum(); }), "ExpBackward0", "before the capture");
  expect_window_intact();
}

TEST_F(Graphs, ViewsAndLeavesOfTheFunctionsOwnAreNoInputs) {
  Tensor cached;
  const Tensor tied = w.view({2, 1});
  const auto penalty = [&] {
    cached = x.view({2, 1});
    const Tensor z = cached.detach().requires_grad_();
    const Tensor slope = autograd::grad({(z * z * tied).sum()}, {z}, {}, true, true)[0];
    return (slope * z).sum();  // 2 x^2 w
  };
  const CapturedMicroBatch step = acc.capture(penalty);
  penalty();
  ASSERT_TRUE(step());
  EXPECT_THAT(w.grad(), IsAll(5));
}

TEST_F(Graphs, AnEagerGraphNoticesThatAReplayOverwroteWhatItSaved) {
  Tensor kept;
  const CapturedMicroBatch step = acc.capture([&] { return kept = x * 3, loss(); });
  step();
  const Tensor stale = (leaf({1, 1}) * kept).sum();
  step();
  EXPECT_ERROR(stale.backward(), "version");
}

TEST_F(Graphs, CaptureFollowsItsOwnAccumulatorWhicheverSpokeLast) {
  acc.discard();
  Accumulator first({w}, {.flat = true}), second({w}, {.flat = true});
  const CapturedMicroBatch step = first.capture([&] { return loss(); });
  for (int i = 0; i < 2; ++i) {
    ASSERT_TRUE(step());
    EXPECT_THAT(first.flat_gradients(), IsAll(2));
    EXPECT_THAT(w.grad(), IsAll(2));
    ASSERT_TRUE(second.backward(loss() * 5));
  }
}

TEST_F(Graphs, CaptureDoesNotHandOutAgainWhatAnotherThreadDrew) {
  Tensor theirs;
  acc.capture([&] {
    if (!theirs.defined()) std::thread([&] { theirs = rand({4}); }).join();
    return loss();
  });
  EXPECT_FALSE(rand({4}).equal(theirs));
}

TEST_F(Graphs, ALeafsOlderNodeOnAnotherStreamJoinsTheCapture) {
  const Warnings several_streams;
  const Tensor older = fork_join(Stream(device()), [&] { return loss(); });
  const CapturedMicroBatch step = acc.capture([&] { return (w * 4).sum(); });
  ASSERT_TRUE(step());
  EXPECT_THAT(w.grad(), IsAll(3));
}

TEST_F(Graphs, CheckpointedDropoutReplaysItsMask) {
  acc.discard();
  const Tensor v = ones({64}, options()).requires_grad_();
  Accumulator own({v});
  Tensor mask;
  const CapturedMicroBatch step = own.capture([&] {
    const Tensor y =
        autograd::checkpoint([](const Tensor& in) { return dropout(in, 0.5, true) * in; }, v);
    mask = y.detach();
    return y.sum();
  });
  Tensor last = zeros({64});
  for (int i = 0; i < 3; ++i) {
    ASSERT_TRUE(step());
    EXPECT_THAT(v.grad(), IsCloseTo(mask * 2, 0));
    EXPECT_FALSE(mask.cpu().equal(std::exchange(last, mask.cpu())));
  }
}

TEST_F(Graphs, EveryGeneratorGivesEachReplayItsEagerNumbers) {
  const auto draw = [&] {
    return cat({rand({5}, options()), randn({5}, options()), randint(99, {5}, options()),
                randperm(9, options())});
  };
  Tensor drawn;
  const CapturedMicroBatch step = acc.capture([&] { return drawn = draw(), loss(); });
  for (const int seed : {1, 2}) {
    manual_seed(seed);
    step();
    step();
    manual_seed(seed);
    draw();
    EXPECT_THAT(drawn, IsCloseTo(draw(), 0));
  }
}

TEST_F(Graphs, OneGraphOutlivesAnotherAndTheThreadThatCapturedIt) {
  const Tensor a = ones({8, 2}, options());
  const auto product = [&] { return mm(a, w.view({2, 1})).mean() * 4; };
  const Stream main = current_stream(device());
  empty_cache(device());
  std::optional<CapturedMicroBatch> first, second;
  std::thread([&] {
    const StreamGuard guard(main);
    first = acc.capture(product);
    second = acc.capture(product);
  }).join();
  const std::int64_t with_both = memory_stats(device()).in_use;
  first.reset();
  EXPECT_LT(memory_stats(device()).in_use, with_both);
  empty_cache(device());
  ASSERT_TRUE((*second)());
  EXPECT_THAT(w.grad(), IsAll(3));
}

TEST_F(Graphs, LongCaptureOnTwoStreamsNeedsAFewBuffers) {
  constexpr std::int64_t kBytes = 1 << 20;
  const Stream side(device());
  const auto bytes_for = [&](int length, bool joins_each) {
    const std::int64_t before = memory_stats(device()).in_use;
    const Tensor total = zeros({1}, options());
    const CapturedMicroBatch step = acc.capture([&] {
      const Stream main = current_stream(device());
      for (int i = 0; i < length; ++i) {
        const Tensor buffer = empty({kBytes / 4}, options()).narrow(0, 0, 1).fill_(i);
        side.wait_stream(main);
        buffer.record_stream(side);
        on(side, [&] { return total.add_(buffer); });
        if (joins_each) main.wait_stream(side);
      }
      main.wait_stream(side);
      return loss();
    });
    total.zero_();
    step();
    EXPECT_THAT(total, IsAll(length * (length - 1) / 2.0));
    return memory_stats(device()).in_use - before;
  };
  EXPECT_LE(bytes_for(100, true), 2 * kBytes);
  EXPECT_LE(bytes_for(100, false), 4 * kBytes);
}

/// These make machines of their own.
class SimulatedGraphs : public QuietTest {};

TEST_F(SimulatedGraphs, ReplaysAreEagerUnderManySchedules) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const sim::Machine machine(
        {.devices = 3, .seed = seed, .reuse_at_once = seed % 2 == 0, .locations = false});
    expect_replays_as_eager(seed, sim_device(2));
    ASSERT_THAT(machine.races(), IsEmpty()) << "seed " << seed;
    ASSERT_EQ(machine.counts(), machine.counts(2));
  }
}

TEST_F(SimulatedGraphs, ReplayIsOneLaunchAndAtMostTwoMoreAndAWindowWaitsOnce) {
  const sim::Machine machine;
  for (const Precision precision : {Precision::Float32, Precision::Kahan}) {
    const Net net(TensorOptions(kBFloat16).device(sim_device()), true);
    Accumulator acc(net.parameters(), {.steps = 4, .precision = precision, .max_norm = 1});
    const CapturedMicroBatch step = acc.capture([&] { return net.loss(); });
    const sim::Counts start = machine.counts();
    for (int i = 0; i < 3; ++i) {
      const sim::Counts before = machine.counts();
      step(i + 1);
      EXPECT_EQ(machine.counts().launches - before.launches, i == 0 ? 3 : 2);
      EXPECT_EQ(machine.counts().allocations, before.allocations);
    }
    ASSERT_TRUE(step());
    EXPECT_EQ(machine.counts().host_waits - start.host_waits, 1);
  }
}

TEST_F(SimulatedGraphs, CheckerSeesAMissingWaitInsideAGraph) {
  const sim::Machine machine;
  const Tensor w = ones({4}, sim_device()).requires_grad_();
  const Stream side(sim_device());
  Accumulator acc({w});
  int calls = 0;
  const CapturedMicroBatch step = acc.capture([&] {
    const Tensor x = ones({4}, sim_device());
    if (++calls == 1) side.wait_stream(current_stream(sim_device()));
    x.record_stream(side);
    on(side, [&] { return x.exp(); });
    return (w * x).sum();
  });
  ASSERT_THAT(machine.races(), IsEmpty());
  step();
  ASSERT_THAT(machine.races(), SizeIs(1));
  EXPECT_EQ(machine.races()[0].second.op, "exp");
}

TEST_F(SimulatedGraphs, ProgramsOwnKernelIsCapturedAndAnotherDeviceIsRefused) {
  const sim::Machine machine({.devices = 2});
  const Tensor w = ones({1}, sim_device()).requires_grad_(), x = ones({1}, sim_device());
  Accumulator acc({w});
  const CapturedMicroBatch step = acc.capture([&] {
    const Tensor twice = empty_like(x);
    sim::launch("twice", {.reads = {x}, .writes = {twice}},
                [from = x.data_ptr<float>(), to = twice.data_ptr<float>()] { *to = 2 * *from; });
    return (w * twice).sum();
  });
  x.fill_(21);
  ASSERT_TRUE(step());
  EXPECT_THAT(w.grad(), IsAll(42));
  EXPECT_ERROR(acc.capture([&] { return ones({1}, sim_device(1)), w.sum(); }), "sim:1",
               "one device");
  EXPECT_THAT(machine.races(), IsEmpty());
}

TEST_F(SimulatedGraphs, EveryFailureOfACaptureLeavesTheWindow) {
  for (const bool of_memory : {false, true}) {
    bool failed = true;
    for (std::int64_t nth = 1; failed; ++nth) {
      sim::Machine machine({.reuse_at_once = true, .locations = false});
      const Tensor w = ones({2}, sim_device()).requires_grad_();
      Accumulator acc({w}, {.steps = 2});
      acc.backward((w * 2).sum());
      machine.inject(of_memory ? sim::Faults{.allocation = nth} : sim::Faults{.launch = nth});
      try {
        acc.capture([&] { return (w * w).sum(); });
        failed = false;
        EXPECT_GT(nth, 4);
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("sim::Faults"));
      }
      machine.inject({});
      ASSERT_TRUE(acc.backward((w * 4).sum()));
      ASSERT_THAT(w.grad(), IsAll(3)) << nth;
      ASSERT_THAT(machine.races(), IsEmpty());
    }
  }
}

}  // namespace
