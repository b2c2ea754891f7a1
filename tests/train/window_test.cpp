// Windows of micro-batches.
#include <random>

#include "tests/support/device_test.h"
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class Window : public DeviceTest {
 protected:
  Tensor loss_of(const detail::Literal& x) const { return (w * constant(x)).mean(); }

  const Tensor w = leaf(1).set_label("w");
};

TEST_F(Window, WeighsMicroBatchesByTheirTokens) {
  Accumulator acc({w}, {.steps = 3});
  EXPECT_FALSE(acc.backward(loss_of({1}), 1));
  EXPECT_FALSE(acc.backward(loss_of({2, 3, 4}), 3));
  EXPECT_EQ(acc.weight(), 4);
  EXPECT_TRUE(acc.backward(w * NAN, 0));
  EXPECT_THAT(w.grad(), IsAll(2.5));
}

TEST_F(Window, WithNoWeightIsSkipped) {
  const Warnings warnings;
  w.mutable_grad() = constant(9);
  Accumulator acc({w}, {.steps = 2});
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(acc.backward(Tensor(), 0));
  EXPECT_FALSE(w.grad().defined());
  EXPECT_EQ(acc.skipped(), 1);
  EXPECT_THAT(warnings.messages(), IsEmpty());
}

TEST_F(Window, ShortLastOneIsAveragedOverItsOwnLength) {
  Accumulator acc({w}, {.steps = 4});
  std::vector<double> seen;
  for (int x = 1; x <= 6; ++x) {
    if (acc.backward(w * x)) seen.push_back(w.grad().item<double>());
  }
  if (acc.flush()) seen.push_back(w.grad().item<double>());
  EXPECT_FALSE(acc.flush());
  EXPECT_THAT(seen, ElementsAre(2.5, 5.5));
  EXPECT_THAT(w.grad(), IsAll(5.5));
  EXPECT_EQ(acc.windows(), 2);
}

TEST_F(Window, IsClippedOnceAtItsEnd) {
  const Tensor v = leaf({0, 0});
  Accumulator acc({v}, {.steps = 2, .max_norm = 1});
  acc.backward((v * constant({3, 4})).sum());
  ASSERT_TRUE(acc.backward((v * constant({-3, 4})).sum()));
  EXPECT_EQ(acc.grad_norm(), 4);
  EXPECT_THAT(v.grad(), Holds({0, 1}));
}

TEST_F(Window, LossScalingSkipsAnOverflowAndLeaksNothing) {
  for (const bool flat : {false, true}) {
    const Warnings warnings;
    w.detach().fill_(1);
    optim::SGD sgd({w}, 0.1);
    Accumulator acc({w}, {.steps = 2,
                          .loss_scaling = LossScaling{.initial = 1024, .growth_interval = 2},
                          .flat = flat});
    const double windows[][4] = {
        {0.5, 1.5, 0.9, 1024}, {INFINITY, 1, 0.9, 512}, {1, 1, 0.8, 512}, {0, 0, 0.8, 1024}};
    for (const auto& [first, second, weight, scale] : windows) {
      const double before = acc.loss_scale();
      acc.backward(w * first);
      EXPECT_EQ(acc.loss_scale(), before);
      EXPECT_THAT(w.grad(), IsAll(first * before));
      if (acc.backward(w * second)) sgd.step();
      EXPECT_THAT(w, IsAll(weight, 1e-6));
      EXPECT_EQ(acc.loss_scale(), scale);
    }
    EXPECT_EQ(acc.skipped(), 1);
    EXPECT_THAT(warnings.messages(), IsEmpty());
  }
}

TEST_F(Window, LossScaleSavesSmallFloat16GradientsWhateverTheTokenCounts) {
  const Tensor h = leaf(1, kFloat16);
  Accumulator acc({h}, {.steps = 2, .loss_scaling = LossScaling()});
  const auto window = [&] {
    acc.backward(h * 0x1p-14 * 0x1p-14, 50'000);
    return acc.backward(h * 0x1p-14 * 0x1p-14, 25'000);
  };
  EXPECT_FALSE(window());  // float16 cannot hold the first scale.
  ASSERT_TRUE(window());
  EXPECT_NEAR(h.grad().item<double>() * 0x1p28, 1, 1e-6);
}

TEST_F(Window, ThatEndsInAStepWithoutFlushWarns) {
  optim::SGD sgd({w}, 0.5);
  enum class End { Abandoned, Flushed, Stepped };
  for (const End end : {End::Abandoned, End::Flushed, End::Stepped}) {
    const Warnings warnings;
    {
      Accumulator acc({w}, {.steps = 4});
      acc.backward(w.sum());
      if (end == End::Flushed) acc.flush();
      end == End::Abandoned ? sgd.zero_grad() : void(sgd.step());
    }
    ASSERT_EQ(warnings.messages().size(), end == End::Stepped ? 1U : 0U);
    EXPECT_THAT(warnings.messages(), testing::Each(HasSubstr("after 1 of the last window's 4")));
  }
}

TEST_F(Window, AHandlerMayThrowForTheWarningOfADestructor) {
  const Warnings restores_the_handler;
  int calls = 0;
  set_warning_handler([&](std::string_view) { throw std::runtime_error(std::to_string(++calls)); });
  {
    Accumulator acc({w}, {.steps = 4});
    acc.backward(w.sum());
    optim::SGD({w}, 0.5).step();
  }
  EXPECT_EQ(calls, 1);
}

TEST_F(Window, ThatIsNotFiniteWarnsWithoutLossScaling) {
  for (const std::optional<double> max_norm : {std::optional<double>(), std::optional(1.0)}) {
    const Warnings warnings;
    Accumulator acc({w}, {.max_norm = max_norm});
    EXPECT_FALSE(acc.backward(w * NAN));
    EXPECT_FALSE(w.grad().defined());
    EXPECT_THAT(warnings.messages(), ElementsAre(HasSubstr("not finite")));
    EXPECT_TRUE(acc.backward(w * 0.5));
    EXPECT_THAT(w.grad(), IsAll(0.5));
  }
}

TEST_F(Window, TiedWeightIsScaledOnceAndAnUnusedOneStaysUndefined) {
  for (const bool at_source : {true, false}) {
    const AtSource mode(at_source);
    const Tensor tied = leaf({{2, 0}, {0, 2}});
    const Tensor frozen = constant(1);
    Accumulator acc({tied, w, tied, frozen}, {.steps = 2});
    for (int i = 0; i < 2; ++i) acc.backward(mm(mm(constant({{1, 2}}), tied), tied).sum());
    EXPECT_THAT(tied.grad(), Holds({{4, 4}, {8, 8}}));
    EXPECT_FALSE(w.grad().defined());
  }
}

TEST_F(Window, SparseGradientStaysSparse) {
  const Tensor table = leaf({{0}, {0}, {0}});
  Accumulator acc({table}, {.steps = 2, .max_norm = INFINITY});
  acc.backward(sparse_lookup(table, indices({0, 2})).sum(), 3);
  ASSERT_TRUE(acc.backward(sparse_lookup(table, indices({2})).sum(), 1));
  EXPECT_TRUE(table.grad().is_sparse());
  EXPECT_THAT(table.grad(), Holds({{0.75}, {0}, {1}}, 1e-6));
  EXPECT_NEAR(*acc.grad_norm(), 1.25, 1e-6);
}

TEST_F(Window, FreesEachGraphAfterItsOwnBackward) {
  Accumulator acc({w}, {.steps = 3});
  std::weak_ptr<void> node;
  {
    const Tensor loss = w * w;
    node = watch(loss.grad_fn());
    acc.backward(loss);
  }
  EXPECT_TRUE(node.expired());
}

TEST_F(Window, GradientsLiveInTheCallersBuffer) {
  const Tensor buffer = full({7}, NAN, options());
  const Tensor by_column = zeros({2, 2}, options()).t().requires_grad_();
  const Tensor half = leaf({0, 0}, kBFloat16);
  {
    Accumulator acc({by_column, w, half, by_column}, {.steps = 2, .buffer = buffer});
    acc.backward((by_column * constant({{2, 4}, {6, 8}})).sum());
    ASSERT_TRUE(acc.backward(half.sum() * 10));
    EXPECT_THAT(buffer, Holds({1, 3, 2, 4, 0, 5, 5}));
    EXPECT_EQ(acc.flat_gradients().data_ptr(), buffer.data_ptr());
    EXPECT_EQ(by_column.grad().data_ptr(), buffer.data_ptr());
  }
  w.backward();
  EXPECT_THAT(buffer[4], IsAll(0));
  EXPECT_ERROR(Accumulator({w}, {.buffer = buffer}), "[7]", "1 contiguous");
  EXPECT_ERROR(Accumulator({w, leaf(1, kFloat64)}, {.flat = true}), "one flat buffer", "float64");
}

TEST_F(Window, BufferPassesToTheNextAccumulatorAndIsNotUsedAfterTheLast) {
  const Tensor memory = zeros({1}, options());
  const Tensor lent = from_blob(memory.data_ptr(), {1}, options());
  {
    const Warnings warnings;
    Accumulator acc({w}, {.buffer = lent});
    acc = Accumulator({w}, {.buffer = lent});
    acc.backward(w * INFINITY);
    EXPECT_THAT(memory, IsAll(0));
    acc.backward(w * 5);
  }
  w.backward();
  EXPECT_THAT(w.grad(), IsAll(6));
  EXPECT_THAT(memory, IsAll(5));
}

TEST_F(Window, BadArgumentsLeaveTheSumsIntact) {
  EXPECT_ERROR(Accumulator({w}, {.steps = 0}), "steps is 0");
  EXPECT_ERROR(Accumulator({w}, {.max_norm = -1}), "max_norm is -1");
  EXPECT_ERROR(Accumulator({w}, {.loss_scaling = LossScaling{.initial = 0}}), "loss scaling");
  EXPECT_ERROR(Accumulator({}), "empty");
  EXPECT_ERROR(Accumulator({w * 2}), "not a leaf");

  Accumulator acc({w}, {.steps = 2});
  acc.backward(w * 2);
  EXPECT_ERROR(acc.backward(w * 9, -1), "weight is -1");
  EXPECT_ERROR(acc.backward(w * 9, NAN), "weight is", "nan");
  EXPECT_ERROR(acc.backward(w * 9, INFINITY), "weight is inf");
  EXPECT_ERROR(acc.backward(w * constant({1, 2})), "[2]", "scalar");
  EXPECT_ERROR(acc.backward(Tensor()), "undefined");
  EXPECT_ERROR(acc.backward(constant(1)), "does not require grad");
  w.detach().add_(1);
  EXPECT_ERROR(acc.backward(w * 9), "parameter \"w\"", "changed after 1 of the window's 2");
  ASSERT_TRUE(acc.backward(w * 4));
  EXPECT_THAT(w.grad(), IsAll(3));
}

TEST_F(Window, ClearingOrClippingInsideItIsAnError) {
  const std::function<void()> mistakes[] = {[&] { w.mutable_grad().reset(); },
                                            [&] { nn::utils::clip_grad_norm_({w}, 0.1); }};
  for (const auto& mistake : mistakes) {
    Accumulator acc({w}, {.steps = 2});
    acc.backward(w * 2);
    mistake();
    EXPECT_ERROR(acc.backward(w * 2), "gradient of \"w\"", "discard()");
    EXPECT_ERROR(acc.flush(), "flush", "gradient of \"w\"");
    acc.discard();
    EXPECT_FALSE(acc.backward(w * 2));
  }
}

TEST_F(Window, ThrowInsideBackwardDiscardsItAndSaysSo) {
  Accumulator acc({w}, {.steps = 2});
  const std::function<void()> failures[] = {[] { throw std::runtime_error("my hook"); },
                                            [&] { acc.flush(); }};
  for (const auto& failure : failures) {
    acc.backward(w * 100);
    EXPECT_ERROR(acc.backward(on_backward(w, failure) + w), "the window was discarded");
    EXPECT_EQ(acc.position(), 0);
    acc.backward(w * 1);
    ASSERT_TRUE(acc.backward(w * 3));
    EXPECT_THAT(w.grad(), IsAll(2));
  }
}

TEST_F(Window, AnySplitGivesTheFullBatchGradient) {
  const nn::Sequential model(nn::Embedding(7, 4), nn::LayerNorm(Sizes{4}), nn::Linear(4, 7));
  model->to(device(), kFloat64);
  const variable_list parameters = model->parameters();
  for (int seed = 0; seed < 25; ++seed) {
    std::mt19937 random(seed);
    const Tensor tokens = randint(0, 7, {20}, options(kInt64));
    Tensor labels = randint(0, 10, {20}, kInt64);
    labels = where(labels > 6, -100, labels);
    const auto loss = [&](std::int64_t first, std::int64_t end) {
      return nn::functional::cross_entropy(model->forward(tokens.slice(0, first, end)),
                                           on_device(labels.slice(0, first, end)));
    };
    const variable_list expected = autograd::grad({loss(0, 20)}, parameters);

    Accumulator acc(
        parameters,
        {.steps = 100, .precision = static_cast<Precision>(seed % 4), .flat = seed % 3 == 0});
    for (std::int64_t first = 0, end = 0; first < 20; first = end) {
      end = std::min<std::int64_t>(20, first + random() % 7);
      acc.backward(loss(first, end), labels.slice(0, first, end).ge(0).sum().item<double>());
    }
    ASSERT_TRUE(acc.flush());
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_THAT(parameters[i].grad(), IsCloseTo(expected[i], 1e-12)) << "seed " << seed;
    }
  }
}

TEST_F(Window, CheckNamesTheParameterThatDiffersAndLeavesGradientsAlone) {
  const Tensor bias = leaf(1).set_label("bias");
  const Tensor x = constant({1, 2, 3, 4});
  const Tensor kept = w.mutable_grad() = constant(42);
  const auto full_batch = [&] { return (w * x + bias).mean(); };
  const auto check = [&](bool weighs) {
    return check_accumulation({bias, w, w}, full_batch, 2, [&](std::int64_t i) {
      const Tensor part = i == 0 ? x.slice(0, 0, 1) : x.slice(0, 1, 4);
      return MicroBatch{(w * part + bias).mean(), weighs ? static_cast<double>(part.numel()) : 1};
    });
  };
  EXPECT_TRUE(check(true));
  const AccumulationReport report = check(false);
  EXPECT_FALSE(report);
  EXPECT_NEAR(report.error, 0.5 / 2.5, 1e-6);
  EXPECT_THAT(::testing::PrintToString(report), HasSubstr("parameter 1, \"w\""));
  EXPECT_TRUE(w.grad().is_same(kept));
  EXPECT_FALSE(bias.grad().defined());
}

TEST(WindowOnStreams, WaitsForTheDeviceOnlyAtItsEndAndNeverRaces) {
  if (!DeviceTest::device().is_cpu()) GTEST_SKIP() << "it makes its own machine";
  for (const Precision precision : {Precision::Float32, Precision::Kahan, Precision::Stochastic}) {
    const sim::Machine machine({.reuse_at_once = true});
    const Device device("sim:0");
    const Tensor w = ones({4}, dtype(kBFloat16).device(device)).requires_grad_();
    synchronize(device);
    const std::int64_t before = machine.counts().host_waits;
    Accumulator acc(
        {w}, {.steps = 4, .precision = precision, .max_norm = 100, .loss_scaling = LossScaling()});
    for (int i = 0; i < 4; ++i) {
      EXPECT_EQ(machine.counts().host_waits, before);
      std::optional<StreamGuard> guard((Stream(device)));
      const Tensor loss = (w * 2).sum();
      guard.reset();
      acc.backward(loss);
    }
    EXPECT_THAT(w.grad(), IsAll(2));
    EXPECT_THAT(machine.races(), IsEmpty());
  }
}

}  // namespace
}  // namespace accrue::test
