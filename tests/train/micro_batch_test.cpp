// Micro-batches of summed losses and of several passes, and windows that share a graph.
#include <accrue/checkpoint.h>

#include <random>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class MicroBatches : public DeviceTest {
 protected:
  const Warnings warnings;
  const Tensor w = leaf(1).set_label("w");
};

TEST_F(MicroBatches, OfAllThreeKindsGiveTheWeightedMean) {
  for (int seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const Tensor v = leaf(1, kFloat64);
    Accumulator acc({v},
                    {.steps = 4,
                     .precision = static_cast<Precision>(seed % 4),
                     .loss_scaling = seed % 3 == 0 ? std::optional(LossScaling()) : std::nullopt,
                     .flat = seed % 5 == 0});
    double sum = 0, total = 0;
    bool has_passes = false;
    for (int i = 0; i < 4; ++i) {
      const auto weight = static_cast<double>(i == 3 ? 7 : random() % 3 * (random() % 1000));
      const auto mean = static_cast<double>(random() % 9);
      sum += weight * mean;
      total += weight;
      switch (random() % 3) {
        case 0: EXPECT_EQ(acc.backward(v * mean, weight), i == 3); break;
        case 1: EXPECT_EQ(acc.backward_sum(v * (mean * weight), weight), i == 3); break;
        default:
          EXPECT_EQ(acc.micro_batch(weight,
                                    [&](double factor) {
                                      has_passes = true;
                                      (v * (mean + 1) * factor).backward();
                                      (-v * factor).backward();
                                    }),
                    i == 3);
      }
    }
    EXPECT_THAT(v.grad(), IsAll(sum / total, 1e-14)) << "seed " << seed;
    EXPECT_NEAR(acc.mean_loss().value_or(-1), has_passes ? -1 : sum / total, 1e-14);
  }
}

TEST_F(MicroBatches, MeanLossIsOfTheLastWindowThatEnded) {
  Accumulator acc({w}, {.steps = 2});
  acc.backward(w * 1, 1);
  EXPECT_FALSE(acc.mean_loss());
  acc.backward(w * 5, 3);
  acc.backward(w * 100);
  acc.discard();
  EXPECT_EQ(acc.mean_loss(), 4);
  acc.backward(w * NAN, 0);
  acc.backward(w * 2);
  EXPECT_EQ(acc.mean_loss(), 2);
  acc.backward(Tensor(), 0);
  acc.flush();
  EXPECT_FALSE(acc.mean_loss());
}

TEST_F(MicroBatches, MeanLossCountsReplays) {
  const Tensor x = constant(0);
  Accumulator acc({w}, {.steps = 3});
  const CapturedMicroBatch replay = acc.capture([&] { return w * x; });
  for (const double unit : {1, 10}) {
    x.fill_(unit);
    replay(1);
    acc.backward(w * (2 * unit), 1);
    x.fill_(5 * unit);
    ASSERT_TRUE(replay(2));
    EXPECT_EQ(acc.mean_loss(), 3.25 * unit);
  }
}

TEST_F(MicroBatches, TwoWindowsOverOneGraphLeaveEachOtherAlone) {
  const Tensor g = leaf(2), d = leaf(3), unlisted = leaf(1);
  Accumulator generator({g}, {.steps = 2}), critic({d}, {.steps = 2});
  for (const int z : {1, 3}) {
    const Tensor fake = g * z;
    critic.backward(d * (z == 1 ? fake : fake.detach()));
    generator.backward(-d * fake + unlisted);
  }
  EXPECT_THAT(d.grad(), IsAll(4));
  EXPECT_THAT(g.grad(), IsAll(-6));
  EXPECT_THAT(unlisted.grad(), IsAll(2));
  generator.micro_batch(1, [&](double seed) { (d * g * seed).backward(); });
  generator.capture([&] { return d * g; })();
  EXPECT_THAT(d.grad(), IsAll(4));
  EXPECT_THAT(warnings.messages(), IsEmpty());
}

TEST_F(MicroBatches, BackwardInsideTheLossWarnsAndWorksThroughMicroBatch) {
  const Tensor trunk = leaf(2), head = leaf(3).set_label("head");
  const Tensor x = constant({1, 2, 3, 4});
  Accumulator acc({trunk, head});
  const auto head_pass = [&](double seed) {
    const Tensor hidden = trunk * x, cut = hidden.detach().requires_grad_();
    ((head * cut).mean() * seed).backward();
    return (hidden * cut.grad()).sum();
  };
  ASSERT_TRUE(acc.micro_batch(4, [&](double seed) { head_pass(seed).backward(); }));
  EXPECT_THAT(head.grad(), IsAll(5));
  EXPECT_THAT(trunk.grad(), IsAll(7.5));
  // A gradient that a step has used, or that was cleared, is no loss.
  optim::SGD sgd({head}, 0.0);
  head_pass(1);
  sgd.step();
  acc.backward(trunk * 1);
  head_pass(1);
  sgd.zero_grad(false);
  acc.backward(trunk * 1);
  EXPECT_THAT(warnings.messages(), IsEmpty());
  acc.backward(head_pass(1));
  EXPECT_THAT(warnings.messages(),
              ElementsAre(AllOf(HasSubstr("\"head\""), HasSubstr("micro_batch"))));
}

TEST_F(MicroBatches, MayShareAGraph) {
  const Tensor v = leaf(3), shared = v * v;
  Accumulator acc({v}, {.steps = 2});
  for (const int k : {1, 3}) {
    acc.micro_batch(1,
                    [&](double seed) { (shared * k * seed).backward({}, /*retain_graph=*/true); });
  }
  EXPECT_THAT(v.grad(), IsAll(12));
}

TEST_F(MicroBatches, ChangeInMidWindowIsBlamedOnItsCause) {
  optim::SGD sgd({w}, 0.1);
  Accumulator acc({w}, {.steps = 2}), rival({w});
  const std::pair<std::function<void()>, const char*> mistakes[] = {
      {[&] { sgd.zero_grad(); }, "by zero_grad"},
      {[&] { (w * 1).backward(); }, "by a backward pass outside"},
      {[&] { rival.backward(w * 1); }, "by another Accumulator"},
      {[&] { nn::utils::clip_grad_norm_({w}, 0.1); }, "by clip_grad_norm_"},
      {[&] { w.grad().mul_(2); }, "by an assignment or an operation in place"}};
  for (const auto& each : mistakes) {
    acc.backward(w * 2);
    each.first();
    EXPECT_ERROR(acc.backward(w * 2), each.second);
    acc.discard();
  }
}

TEST_F(MicroBatches, ThrowInsideOneDiscardsTheWindowAndSaysSo) {
  optim::SGD sgd({w}, 0.1);
  Accumulator acc({w}, {.steps = 3});
  const std::pair<std::function<void(double)>, const char*> failures[] = {
      {[](double) { throw std::runtime_error("mine"); }, "mine"},
      {[&](double) { acc.backward(w * 1); }, "from within"},
      {[&](double) { sgd.zero_grad(); }, "zero_grad"},
      {[&](double) { sgd.step(); }, "step"},
      {[&](double) { nn::utils::clip_grad_norm_({w}, 0.1); }, "clip_grad_norm_"},
      {[&](double seed) { w.mutable_grad().reset(), (w * seed).backward(); }, "an assignment"},
      {[&](double) { Accumulator({w}).backward(w * 1); }, "another Accumulator"}};
  for (const auto& each : failures) {
    acc.backward(w * 100);
    EXPECT_ERROR(acc.micro_batch(1, each.first), "micro_batch", "discarded", each.second);
    EXPECT_EQ(acc.position(), 0);
    EXPECT_FALSE(w.grad().defined());
  }
  EXPECT_ERROR(acc.micro_batch(1, {}), "empty");
}

TEST_F(MicroBatches, OrderOfUnevenCountsDoesNotMoveTheLossScale) {
  for (const Precision precision : {Precision::Float32, Precision::Native, Precision::Kahan}) {
    const Tensor h = leaf(1, kFloat16);
    Accumulator acc(
        {h}, {.steps = 3, .precision = precision, .loss_scaling = LossScaling{.initial = 1024}});
    for (const auto& counts : {std::array{128, 1, 1}, {1, 128, 1}, {1, 3, 100'000}}) {
      for (const int count : counts) acc.backward(h * 1, count);
      EXPECT_THAT(h.grad(), IsAll(1, 1e-3));
    }
    EXPECT_EQ(acc.loss_scale(), 1024);
  }
}

TEST_F(MicroBatches, LargeCountsDoNotOverflowFloat16) {
  const Tensor h = leaf(1, kFloat16);
  Accumulator acc({h}, {.steps = 3, .precision = Precision::Native});
  for (const int count : {1, 1'000'000, 300}) acc.backward_sum((h * 4).to(kFloat32) * count, count);
  EXPECT_THAT(h.grad(), IsAll(4, 1e-3));
  for (const int count : {1, 1'000'000, 300}) acc.backward(h * 4, count);
  EXPECT_THAT(h.grad(), IsAll(4, 1e-3));
  for (const int count : {1, 1'000'000, 300})
    acc.micro_batch(count, [&](double seed) { (h * 4 * seed).backward(); });
  EXPECT_THAT(h.grad(), IsAll(4, 1e-3));
  // No float16 seed is small enough.
  acc.backward_sum(h * 1, 1e12);
  EXPECT_FALSE(acc.flush());
}

TEST_F(MicroBatches, LossScaleHasAFloorThatKeepsGradientsAndWarns) {
  const Tensor h = leaf(1, kFloat16);
  Accumulator acc({h}, {.loss_scaling = LossScaling()});
  for (int i = 0; i < 50; ++i) EXPECT_FALSE(acc.backward(h * NAN));
  EXPECT_EQ(acc.loss_scale(), 1);
  ASSERT_EQ(warnings.messages().size(), 50U - 16);
  EXPECT_THAT(warnings.messages()[0], HasSubstr("even at a loss scale of 1"));
  ASSERT_TRUE(acc.backward(h * 0.01));
  EXPECT_THAT(h.grad(), IsAll(0.01, 1e-5));
  // A gradient that float16 cannot hold still takes the scale below 1.
  EXPECT_FALSE(acc.backward(h * 512 * 192));
  ASSERT_TRUE(acc.backward(h * 512 * 192));
  EXPECT_THAT(h.grad(), IsAll(512 * 192));
}

TEST_F(MicroBatches, StochasticRoundingDiffersFromPassToPass) {
  const Tensor h = zeros({512}, options(kBFloat16)).requires_grad_();
  Accumulator acc({h}, {.precision = Precision::Stochastic});
  acc.micro_batch(1, [&](double seed) {
    (h.sum() * (256 * seed)).backward();
    for (int i = 0; i < 64; ++i) (h.sum() * seed).backward();
  });
  // Each term adds 0 or 2, so the sum has a variance of 64. With one draw for all it would be 64^2.
  EXPECT_THAT((h.grad().to(kFloat32) - 320).pow(2).mean(), IsAll(64, 0.3));
}

TEST_F(MicroBatches, NestedPassBehindAnotherWindowsLeafStillRuns) {
  const Tensor foreign = leaf(2);
  Accumulator acc({w}), other({foreign});
  ASSERT_TRUE(acc.backward(on_backward(foreign, [&] {
    const AutoGradMode record(true);
    (w * 2).backward();
  })));
  EXPECT_THAT(w.grad(), IsAll(2));
  EXPECT_FALSE(foreign.grad().defined());
}

TEST_F(MicroBatches, FrozenParametersOfAnyTypeMayBeListed) {
  const Tensor alike = constant({1, 1});
  const std::vector<Tensor> all = {indices({1, 2}), constant(1, kFloat64), alike, w,
                                   constant(1, kBool)};
  optim::AdamW adam(all);
  Accumulator acc(all, {.max_norm = 100, .flat = true});
  ASSERT_TRUE(acc.backward(w * 3));
  EXPECT_THAT(acc.flat_gradients(), Holds({0, 0, 3}));
  EXPECT_EQ(nn::utils::clip_grad_norm_(all, 100), 3);
  adam.step();
  EXPECT_TRUE(check_accumulation(
      all, [&] { return w * 2; }, 2, [&](std::int64_t i) { return MicroBatch{w * (1 + 2 * i)}; }));
  const Scratch scratch;
  save_checkpoint(scratch / "run", {.optimizer = &adam, .accumulator = &acc});
  load_checkpoint(scratch / "run", {.optimizer = &adam, .accumulator = &acc});
  all[1].requires_grad_();
  EXPECT_ERROR(acc.backward(w * 3), "one flat buffer", "float64");
  EXPECT_ERROR(Accumulator({all[0]}), "floating");
}

TEST_F(MicroBatches, StepsChangeBetweenWindowsAndACheckpointKeepsThem) {
  const Scratch scratch;
  Accumulator acc({w});
  EXPECT_ERROR(acc.set_steps(0), "steps is 0");
  acc.set_steps(3);
  acc.backward_sum(w * 3, 3);
  EXPECT_ERROR(acc.set_steps(2), "set_steps", "1 of its 3", "as it was");
  acc.backward_sum(w * 10, 5);
  save_checkpoint(scratch / "run", {.accumulator = &acc});

  Accumulator resumed({w});
  load_checkpoint(scratch / "run", {.accumulator = &resumed});
  ASSERT_TRUE(resumed.backward(w * 6, 24));
  EXPECT_THAT(w.grad(), IsAll(157.0 / 32));
  save_checkpoint(scratch / "run", {.accumulator = &resumed});
  load_checkpoint(scratch / "run", {.accumulator = &acc});
  EXPECT_EQ(acc.mean_loss(), 157.0 / 32);
}

TEST(MicroBatchesOnSim, MeanLossAddsNoWait) {
  if (!DeviceTest::device().is_cpu()) GTEST_SKIP() << "it makes its own machine";
  const sim::Machine machine({.reuse_at_once = true});
  const Tensor w = ones({}, Device("sim:0")).requires_grad_();
  Accumulator acc({w}, {.steps = 3});
  const std::int64_t before = machine.counts().host_waits;
  for (int i = 1; i <= 6; ++i) {
    const StreamGuard guard(Stream(w.device()));
    current_stream(w.device()).wait_stream(default_stream(w.device()));
    acc.backward_sum(w * i, 1);
    EXPECT_EQ(acc.mean_loss().value_or(0), i < 3 ? 0 : i < 6 ? 2 : 5);
    EXPECT_EQ(machine.counts().host_waits - before, i / 3);
  }
  EXPECT_THAT(machine.races(), IsEmpty());
}

}  // namespace
}  // namespace accrue::test
