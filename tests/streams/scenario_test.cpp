// Faults that people have met with streams and devices.
#include <thread>

#include "tests/streams/schedules.h"
#include "tests/streams/spread_graph.h"

namespace {

using StreamScenario = ScheduleTest;

Tensor leaf_on(Device device) { return ones({1024}, device).requires_grad_(); }

TEST_F(StreamScenario, AnOptimizersStateOutlivesAStepOnASideStream) {
  run(1, [] {
    const Stream main = current_stream(device()), side(device());
    const Tensor w = ones({64}, dtype(kBFloat16).device(device())).requires_grad_();
    const Tensor old = w.detach();
    w.mutable_grad() = ones_like(w);
    {
      optim::SGD sgd({w}, optim::SGDOptions(0x1p-10).momentum(1));
      sgd.step();
      w.set_data(old.clone());  // The next step moves the master copy.
      side.wait_stream(main);
      const StreamGuard guard(side);
      stall(device());
      sgd.step();
    }
    const Tensor reusers[] = {full({64}, 7.0, device()), full({64}, 7.0, device())};
    main.wait_stream(side);
    EXPECT_THAT(w, IsAll(1 - 0x1p-8));  // The nearest to 1 - 3 * 2^-10.
  });
}

TEST_F(StreamScenario, LogitsMayBeRefilledOnAnotherStreamOnceForwardIsDone) {
  run(1, [] {
    const Stream main = current_stream(device()), side(device());
    const Tensor x = zeros({1, 2}, device()).requires_grad_(), logits = x * 1;
    const Tensor loss = cross_entropy_loss(logits, zeros({1}, dtype(kInt64).device(device())));
    side.wait_stream(main);
    stall(device());
    loss.backward();
    on(side, [&] { return logits.detach().select(1, 0).fill_(9); });
    main.wait_stream(side);
    EXPECT_THAT(x.grad(), Holds({{-0.5, 0.5}}));
  });
}

TEST_F(StreamScenario, AnAddressIsGivenOutOnlyOnceTheGraphHasItsCopy) {
  run(1, [] {
    const Tensor x = zeros({1, 2}, device()).requires_grad_(), logits = x * 1;
    const Tensor loss = cross_entropy_loss(logits, zeros({1}, dtype(kInt64).device(device())));
    const Stream main = current_stream(device()), side(device());
    main.synchronize();
    stall(device());
    const Tensor same = from_blob(logits.data_ptr(), {1}, device());
    on(side, [&] { return same.fill_(9); });
    main.wait_stream(side);
    loss.backward();
    EXPECT_THAT(x.grad(), Holds({{-0.5, 0.5}}));
  });
}

TEST_F(StreamScenario, FirstNodeWaitsForASeedFromASideStream) {
  run(1, [] {
    const Stream s1(device());
    const Tensor x = on(s1, [] { return leaf_on(device()); });
    const Tensor y = on(s1, [&] { return 2 * x; });
    const StreamGuard guard((Stream(device())));
    const Tensor seed = zeros({1024}, device());
    stall(device());
    y.backward(seed.fill_(3));
    EXPECT_THAT(x.grad(), IsAll(6));
  });
}

TEST_F(StreamScenario, CallerMayReadGradientsStraightAfterBackward) {
  run(1, [] {
    const Stream s1(device());
    const Tensor x = on(s1, [] { return leaf_on(device()); });
    const auto loss = [&] {
      return on(s1, [&] { return (5 * on_backward(x, [] { stall(device()); })).sum(); });
    };
    const StreamGuard guard((Stream(device())));
    loss().backward();
    EXPECT_THAT(x.grad().clone(), IsAll(5));
    x.mutable_grad() = ones({1024}, device());
    loss().backward();
    EXPECT_THAT(x.grad().clone(), IsAll(6));
    EXPECT_THAT(grad_of(loss(), x).clone(), IsAll(5));
  });
}

void fan_in(Device home, Device far, const std::array<int, 3>& order, int stalled,
            void (*stall)(Device)) {
  const Stream streams[] = {Stream(home), Stream(home), Stream(far)};
  const Tensor x = on(streams[0], [&] { return leaf_on(home); });
  const Tensor h = on(streams[0], [&] { return 1 * x; });
  variable_list roots;
  for (const int branch : order) {
    const StreamGuard source(streams[0]);
    const Stream stream = streams[branch];
    stream.wait_stream(streams[0]);
    const StreamGuard guard(stream);
    const Tensor scaled = std::array{2, 3, 5}[branch] * h.to(stream.device());
    roots.push_back(on_backward(scaled, [=] {
                      if (branch == stalled) stall(stream.device());
                    }).sum());
    if (stream.device() == home) h.record_stream(stream);
  }
  autograd::backward(roots);
  EXPECT_EQ(x.grad().device(), home);
  EXPECT_THAT(x.grad(), IsAll(10));
}

TEST_F(StreamScenario, FanInSumsOverStreamsAndDevices) {
  for (const int devices : {1, 2}) {
    std::array order = {0, 1, 2};
    do {
      for (int stalled = 0; stalled < 3; ++stalled) {
        run(
            devices, [&] { fan_in(device(devices - 1), device(0), order, stalled, stall); }, 6);
      }
    } while (!IsSkipped() && std::next_permutation(order.begin(), order.end()));
  }
}

TEST_F(StreamScenario, WorkGoesToTheTensorsDeviceFromAnyThread) {
  run(2, [] {
    const Tensor w = tensor({1.0, 2.0, 3.0}, device(1)).requires_grad_();
    const auto step = [&] { (w * w).sum().backward(); };
    step();
    step();
    EXPECT_THAT(w.grad(), Holds({4, 8, 12}));
    std::thread(step).join();
    EXPECT_THAT(w.grad(), Holds({6, 12, 18}));

    const Tensor failing = on(Stream(device(1)), [&] {
      return on_backward(ones({}, device(1)).requires_grad_(), [] { throw std::bad_cast(); });
    });
    EXPECT_THROW(failing.backward(), std::bad_cast);
    EXPECT_EQ(current_device(type()), 0);
    EXPECT_EQ(current_stream(device(1)), default_stream(device(1)));
  });
}

TEST_F(StreamScenario, GradientSentToTwoStreamsIsNotOverwrittenWhileOneReadsIt) {
  for (const bool custom : {false, true}) {
    run(1, [&] {
      const Tensor a = leaf_on(device());
      const Tensor b = leaf_on(device());
      // The sum's node sends one tensor to both. `far` reads it and lets go; then `near` gets a
      // second gradient, and `b` one that it would like to adopt and add to.
      const Tensor near = a * 1;
      const Tensor again = near * 7;
      const Tensor far = fork_join(Stream(device()), [&] {
        return custom ? with_backward(a, [](const Tensor& g) { return stall(device()), g * 3; })
                      : a * 3;
      });
      (((near + b) + far) * 2 + again).sum().backward();
      b.grad().add_(100);
      EXPECT_THAT(a.grad(), IsAll(2 + 6 + 7));
      EXPECT_THAT(b.grad(), IsAll(102));
    });
  }
}

TEST_F(StreamScenario, TiedWeightIsSummedAtTheSourceAndFromAnotherStream) {
  run(1, [] {
    const Tensor w = tensor({{2.0, 0.0}, {0.0, 2.0}}, device()).requires_grad_();
    const Tensor x = tensor({{1.0, 2.0}}, device());
    for (int pass = 0; pass < 4; ++pass) {
      // Each pass has a new accumulator, on the stream that uses the weight first.
      const auto first = [&] { return mm(x, w); };
      const Tensor h = pass % 2 == 0 ? first() : fork_join(Stream(device()), first);
      const Tensor y = fork_join(Stream(device()), [&] { return mm(h, w); });
      y.sum().backward();
    }
    EXPECT_THAT(w.grad(), Holds({{16, 16}, {32, 32}}));
  });
}

TEST_F(StreamScenario, CallbacksSeeFinishedGradients) {
  run(1, [] {
    const Stream side(device());
    const Tensor x = on(side, [] { return leaf_on(device()); });
    Tensor seen;
    const auto queue = [&] { autograd::queue_callback([&] { seen = x.grad().clone(); }); };
    on(side, [&] { return (4 * on_backward(x, queue)).sum(); }).backward();
    EXPECT_THAT(seen, IsAll(4));
  });
}

TEST_F(StreamScenario, NodesAndHooksRunOnTheirForwardStreams) {
  run(1, [] {
    const Stream leaf_stream(device());
    const Stream node_stream(device());
    std::vector<Stream> seen;
    const auto look = [&] { seen.push_back(current_stream(device())); };
    const Tensor x = leaf_on(device());
    x.register_hook([&](const Tensor&) { look(); });
    const Tensor h = fork_join(leaf_stream, [&] { return x * 2; });
    fork_join(node_stream, [&] { return on_backward(h, look); }).sum().backward();
    EXPECT_THAT(seen, ElementsAre(node_stream, leaf_stream));
  });
}

TEST_F(StreamScenario, CallerMayOverwriteEverythingAfterAFailedPass) {
  run(1, [] {
    const Tensor x = leaf_on(device());
    const Tensor seed = ones({1024}, device());
    const Tensor unreached = fork_join(Stream(device()), [&] { return x * 2; });
    const Tensor failing = on_backward(x, [] { throw std::bad_cast(); });
    const Tensor reading = fork_join(Stream(device()), [&] { return x * x; });
    EXPECT_THROW(
        autograd::backward({unreached, unreached, failing, reading}, {seed, seed, seed, seed}),
        std::bad_cast);
    EXPECT_THAT(seed.fill_(5), IsAll(5));
    EXPECT_THAT(x.detach().fill_(6), IsAll(6));
  });
}

TEST_F(StreamScenario, CopiesBetweenDevicesHaveSecondDerivatives) {
  run(2, [] {
    const Tensor x = tensor({1.0, 2.0}, device(0)).requires_grad_();
    const Tensor cube = x.to(device(1)).pow(2).to(kCPU).to(device(0)) * x;
    const Tensor first = recorded_grad_of(cube.sum(), x);
    EXPECT_THAT(first, Holds({3, 12}));
    EXPECT_THAT(grad_of(first.sum(), x), Holds({6, 12}));
  });
}

TEST_F(StreamScenario, StaleAccumulatorWarnsWithTheParameterAndBothStreams) {
  run(1, [] {
    const Warnings given;
    const Tensor w = leaf_on(device()).set_label("fc.weight");
    const Tensor old_graph = w * 2;
    const Stream side(device());
    const auto step = [&] { fork_join(side, [&] { return w * 3; }).sum().backward(); };
    step();
    EXPECT_THAT(given.messages(),
                ElementsAre(AllOf(HasSubstr("fc.weight"), HasSubstr(text_of(side)),
                                  HasSubstr("default stream"))));
    autograd::set_warn_on_accumulate_grad_stream_mismatch(false);
    step();
    autograd::set_warn_on_accumulate_grad_stream_mismatch(true);
    EXPECT_THAT(given.messages(), SizeIs(1));
    EXPECT_THAT(w.grad(), IsAll(6));
  });
}

TEST_F(StreamScenario, GradientIsConvertedSafelyOnItsWayBackFromAnotherDevice) {
  const std::function<Tensor(const Tensor&)> moves[] = {
      [](const Tensor& h) { return h.to(device(1), kBFloat16); },
      [](const Tensor& h) {
        return empty({2, 1024}, device(1)).copy_(h) / 2;
      },
      [](const Tensor& h) {
        Tensor moved = h.to(device(1));
        moved.grad_fn()->add_post_hook([](const variable_list& out, const variable_list&) {
          return variable_list{out[0] * 1};
        });
        return moved;
      }};
  for (const auto& move : moves) {
    run(2, [&] {
      const Stream side(device(0));
      const Tensor x = on(side, [] { return leaf_on(device(0)); });
      (on(side, [&] { return move(x * 2); }) * 3).sum().backward();
      EXPECT_THAT(x.grad(), IsAll(6));
    });
  }
}

TEST_F(StreamScenario, CheckpointKeepsWhatItsFunctionCaptured) {
  run(1, [] {
    const Tensor x = leaf_on(device());
    const Tensor near = x * 5;
    const Tensor far = fork_join(Stream(device()), [&, bias = ones({1024}, device())] {
      const auto square = [bias](const variable_list& v) {
        const Tensor h = v[0] + bias;
        return variable_list{h * h};
      };
      return autograd::checkpoint(square, variable_list{x})[0];
    });
    (near + far).sum().backward();
    EXPECT_THAT(x.grad(), IsAll(5 + 4));
  });
}

TEST_F(StreamScenario, CheckpointReplaysOnTheStreamsOfItsFirstRun) {
  run(1, [] {
    const Tensor x = leaf_on(device());
    const Stream main = current_stream(device());
    const Stream sides[] = {Stream(device()), Stream(device())};
    const auto body = [&](const variable_list& v) {
      const Tensor h = v[0] * 2;
      variable_list branches;
      for (const Stream side : sides) {
        side.wait_stream(main);
        branches.push_back(on(side, [&] { return h * h * h; }));
        branches.back().record_stream(main);
      }
      for (const Stream side : sides) main.wait_stream(side);
      return variable_list{branches[0] + branches[1]};
    };
    autograd::checkpoint(body, variable_list{x})[0].sum().backward();
    x.detach().zero_();
    EXPECT_THAT(x.grad(), IsAll(48));
  });
}

TEST_F(StreamScenario, CallerMayFreeGradientsAfterAFailedOrANestedPass) {
  const auto fail = [] { throw std::bad_cast(); };
  const std::function<Tensor(const Tensor&)> losses[] = {
      [&](const Tensor& w) {
        w.register_post_accumulate_grad_hook([&](const Tensor&) { fail(); });
        return (w * 3).sum();
      },
      // The product is summed at the source, and the pass fails before the leaf's node has run.
      [](const Tensor& w) {
        const Tensor saved = ones({}, device());
        const Tensor fails = (w * saved).sum();
        saved.add_(1);
        return fails + mm(full({1, 4}, 3.0, device()), w).sum();
      },
      [](const Tensor& w) {
        return on_backward(ones({}, device()).requires_grad_(), [w] {
          const AutoGradMode on_again(true);
          (w * 3).sum().backward();
        });
      }};
  for (const auto& loss_of : losses) {
    run(1, [&] {
      const Stream side(device());
      const Tensor w = on(side, [] { return ones({4, 4}, device()).requires_grad_(); });
      try {
        on(side, [&] { return loss_of(w); }).backward();
      } catch (const std::bad_cast&) {
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr("changed in place"));
      }
      const Tensor copy = std::exchange(w.mutable_grad(), Tensor()).clone();
      EXPECT_THAT(copy, IsAll(3));
    });
  }
}

TEST_F(StreamScenario, HooksOfANodeOnTwoDevicesSeeFinishedGradients) {
  run(2, [] {
    const variable_list leaves = {leaf_on(device(0)), leaf_on(device(1))};
    const variable_list results = {leaves[0].detach() * 1, leaves[1].detach() * 1};
    attach_probe(leaves, results, [](variable_list grads) { return grads; });
    results[1].retain_grad();
    const Tensor far = fork_join(Stream(device(1)), [&] { return results[1] * 3; });
    autograd::backward({results[0].sum(), far.sum()});
    EXPECT_THAT(results[1].grad(), IsAll(3));
    EXPECT_THAT(leaves[1].grad(), IsAll(3));
  });
}

// ACCRUE_TEST_SEEDS sets how many graphs are drawn.
TEST_F(StreamScenario, RandomGraphsMatchTheCpu) {
  const char* const wanted = std::getenv("ACCRUE_TEST_SEEDS");
  const int count = wanted ? std::stoi(wanted) : 300;
  ASSERT_GT(count, 0);
  for (int seed = 0; seed < count && !HasFailure(); ++seed) {
    const variable_list expected = spread_gradients(seed, kCPU, 1);
    const auto check = [&](int devices) {
      const variable_list grads = spread_gradients(seed, type(), devices);
      ASSERT_EQ(grads.size(), expected.size());
      for (std::size_t i = 0; i < grads.size(); ++i) {
        EXPECT_THAT(grads[i], IsCloseTo(expected[i], 1e-9)) << "gradient " << i;
      }
    };
    if (type() == kCUDA) {
      check(std::min(device_count(kCUDA), 4));
    } else {
      for (const bool peers : {true, false}) {
        const sim::Machine machine({.devices = 4,
                                    .seed = 2 * static_cast<std::uint64_t>(seed) + (peers ? 1 : 0),
                                    .peer_access = no_peers(peers ? 0 : 4),
                                    .reuse_at_once = seed % 4 != 0,
                                    .locations = false});
        check(4);
        EXPECT_THAT(machine.races(), IsEmpty());
      }
    }
    EXPECT_FALSE(HasFailure()) << "seed " << seed << RandomGraph(seed).describe();
  }
}

}  // namespace
