// The program never sees a grad() that has only some of a pass's contributions.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class PartialSums : public DeviceTest {
 protected:
  /// How many contributions to `tied` the pass sums at the source.
  static int fused_in(const std::function<void()>& pass) {
    const autograd::Trace trace;
    pass();
    int count = 0;
    for (const autograd::Accumulation& each : trace.accumulations()) {
      count += each.target == "tied.grad" && each.action == autograd::Accumulation::Action::Fused;
    }
    return count;
  }

  Tensor embed() const { return embedding(tied, indices({0})); }

  const Tensor tied = leaf({{1, 1}, {1, 1}}).set_label("tied");
  const Tensor mid = leaf({{1, 1}, {1, 1}});
};

// Adam's first step moves each element by the learning rate.
TEST_F(PartialSums, OptimizerInHooksStepsATiedWeightOnce) {
  optim::Adam adam({tied, mid}, optim::AdamOptions(0.1));
  for (const Tensor& each : {tied, mid}) {
    each.register_post_accumulate_grad_hook([&](const Tensor&) {
      adam.step();
      adam.zero_grad();
    });
  }
  linear(linear(embed(), mid), tied).sum().backward();
  EXPECT_THAT(tied, IsAll(0.9, 1e-6));
  EXPECT_THAT(mid, IsAll(0.9, 1e-6));
}

TEST_F(PartialSums, NoKindOfCodeBetweenTwoUsesSeesOrClearsOne) {
  int looks = 0;
  const auto look = [&] {
    ++looks;
    EXPECT_THAT(tied.grad(), IsAll(10));
    tied.grad().zero_();
  };
  const auto look_at = [&](const auto&...) { look(); };
  const std::function<Tensor(const Tensor&)> observers[] = {
      [&](const Tensor& h) { return h.register_hook(look_at), h; },
      [&](const Tensor& h) { return before(h.grad_fn(), look_at), h; },
      [&](const Tensor& h) { return after(h.grad_fn(), look_at), h; },
      [&](const Tensor& h) { return on_backward(h, look); },
      [&](const Tensor& h) {
        const Tensor other = leaf(0);
        other.register_post_accumulate_grad_hook(look_at);
        return h + other;
      },
      [&](const Tensor& h) {
        const Tensor other = leaf(0);
        other.register_hook(look_at);
        return h + other;
      },
  };
  for (const auto& observe : observers) {
    for (const bool transposed : {false, true}) {
      tied.mutable_grad() = full({2, 2}, 10, options());
      const Tensor h = observe(embed() * 1);
      (transposed ? mm(h, tied.t()) : linear(h, tied)).sum().backward();
      EXPECT_THAT(tied.grad(), Holds({{3, 3}, {1, 1}}));
    }
  }
  EXPECT_EQ(looks, 12);
}

TEST_F(PartialSums, CheckpointedFunctionThatLooksSeesNone) {
  const Tensor done = leaf(0);
  const Tensor held = constant(1);
  done.mutable_grad() = held;
  std::vector<std::pair<bool, double>> seen;
  const auto body = [&](const Tensor& x) {
    seen.emplace_back(tied.grad().defined(), held.item<double>());
    return linear(x, mid);
  };
  const Tensor logits = linear(autograd::checkpoint(body, embed()), tied);
  (logits.sum() + done).backward();
  EXPECT_THAT(seen, ::testing::ElementsAre(std::pair(false, 1.0), std::pair(false, 2.0)));
  EXPECT_THAT(tied.grad(), Holds({{6, 6}, {2, 2}}));
}

TEST_F(PartialSums, HookThatAnotherHookAddsSeesNoneEither) {
  const Tensor h = embed() * 1;
  const Tensor logits = linear(h, tied);
  const Tensor loss = linear(logits, mid).sum();
  bool had_gradient = true;
  logits.register_hook([&](const Tensor&) {
    h.register_hook([&](const Tensor&) { had_gradient = tied.grad().defined(); });
  });
  loss.backward();
  EXPECT_FALSE(had_gradient);
  EXPECT_THAT(tied.grad(), Holds({{6, 6}, {2, 2}}));
}

TEST_F(PartialSums, GradientBehindAnEarlyTransposeArrivesWithItsAccumulator) {
  const Tensor transposed = tied.t();
  const Tensor h = on_backward(leaf({{1, 2}}), [&] { tied.mutable_grad().reset(); });
  mm(h, transposed).sum().backward();
  EXPECT_THAT(tied.grad(), Holds({{1, 2}, {1, 2}}));
}

TEST_F(PartialSums, EachHookOfOneLayerFindsItsOwnGradient) {
  const Tensor bias = leaf({0, 0});
  variable_list seen;
  for (const Tensor& each : {tied, bias}) {
    each.register_post_accumulate_grad_hook([&](const Tensor& self) {
      seen.push_back(self.grad());
      tied.mutable_grad().reset();
      bias.mutable_grad().reset();
    });
  }
  EXPECT_EQ(fused_in([&] { linear(constant({{1, 2}}), tied, bias).sum().backward(); }), 1);
  EXPECT_THAT(seen, ::testing::UnorderedElementsAre(Holds({{1, 2}, {1, 2}}), Holds({1, 1})));
}

TEST_F(PartialSums, TiedWeightIsSummedAtTheSourceWhereNoHookCouldLook) {
  const auto nothing = [](const Tensor&) {};
  tied.register_post_accumulate_grad_hook(nothing);
  const Tensor first = leaf(0) * 1;
  first.register_hook(nothing);
  const Tensor h = embed() + first;
  h.retain_grad();
  const Tensor recomputed =
      autograd::checkpoint([&](const Tensor& x) { return linear(x, mid); }, h);
  const Tensor logits = linear(recomputed, tied);
  logits.register_hook(nothing);
  EXPECT_EQ(fused_in([&] { on_backward(logits, [] {}).sum().backward(); }), 2);
  EXPECT_THAT(tied.grad(), Holds({{6, 6}, {2, 2}}));
}

TEST_F(PartialSums, TiedWeightIsSummedAtTheSourceWhileAGroupSendsBuckets) {
  struct Alone final : ProcessGroup {
    int rank() const override { return 0; }
    int size() const override { return 1; }
    void start_sum(const Tensor& /*values*/) override {}
    void finish() override {}
  };
  Accumulator acc({tied, mid}, {.group = std::make_shared<Alone>(), .bucket_bytes = 16});
  EXPECT_EQ(fused_in([&] { acc.backward(linear(linear(embed(), mid), tied).sum()); }), 2);
  EXPECT_THAT(tied.grad(), Holds({{6, 6}, {2, 2}}));
}

}  // namespace
}  // namespace accrue::test
