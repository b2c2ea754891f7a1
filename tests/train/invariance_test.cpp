// Windows whose bits do not depend on the split.
#include <accrue/checkpoint.h>

#include <cstdlib>

#include "tests/io/bytes.h"
#include "tests/support/device_test.h"
#include "tests/support/probes.h"
#include "tests/support/standin.h"
#include "tests/train/random_model.h"

namespace accrue::test {
namespace {

using ::testing::HasSubstr;

class Invariant : public DeviceTest {
 protected:
  ~Invariant() override {
    set_num_threads(threads_);
    set_memory_limit(kCPU, 0);
  }

  /// The stand-in for CUDA interprets every instruction.
  static int seeds() {
    const char* given = std::getenv("ACCRUE_TEST_SEEDS");
    return given ? std::stoi(given) : device().is_cuda() ? 6 : 60;
  }
  static ScalarType type_for(int seed) {
    return seed % 12 == 10   ? kFloat64
           : seed % 12 == 11 ? kFloat16
           : seed % 2 == 0   ? kFloat32
                             : kBFloat16;
  }
  static RandomModel model_for(int seed) {
    return {seed, type_for(seed), device(), /*is_large=*/seed % 5 == 4 && device().is_cpu()};
  }

  /// Returns the gradients' bits after one window of parts of at most `most` samples.
  static std::string run_split(const RandomModel& model, Accumulator& acc, std::int64_t most,
                               std::mt19937& random) {
    set_num_threads(1 + static_cast<int>(random() % 4));
    for (std::int64_t first = 0, count = 0; first < model.samples(); first += count) {
      count =
          std::min(model.samples() - first,
                   most == model.samples() ? most : 1 + static_cast<std::int64_t>(random() % most));
      // Under any limit, fewer rows wait.
      set_memory_limit(kCPU, random() % 4 == 0 ? std::int64_t{1} << 40 : 0);
      const SummedLoss part = model.loss(first, count);
      acc.backward_sum(part.loss, static_cast<double>(part.count));
      if (random() % 3 == 0) model.gradient_bits();
    }
    EXPECT_TRUE(acc.flush());
    return model.gradient_bits();
  }

  static bool splits_agree(const RandomModel& model, int seed, bool split_invariant) {
    std::mt19937 random(seed);
    Accumulator acc(
        model.parameters(),
        {.steps = 100,
         .max_norm = seed % 3 == 0 ? std::optional(0.1) : std::nullopt,
         .loss_scaling = seed % 7 == 0 ? std::optional(LossScaling{.initial = 3.3}) : std::nullopt,
         .flat = seed % 4 == 1,
         .split_invariant = split_invariant});
    const std::string whole = run_split(model, acc, model.samples(), random);
    return run_split(model, acc, 1, random) == whole &&
           run_split(model, acc, model.samples() - 1, random) == whole;
  }

  /// Expects a window of two samples to be refused, and to leave nothing behind.
  void expect_refusal(const std::function<Tensor()>& loss, std::string_view operation) {
    Accumulator acc({w, other}, {.steps = 2, .split_invariant = true});
    EXPECT_ERROR(acc.backward_sum(loss().sum(), 2), "discarded", "\"w\"", "split-invariant",
                 operation);
    EXPECT_EQ(acc.position(), 0);
    EXPECT_FALSE(w.grad().defined());
  }

  const Tensor w = leaf({{1, 2}, {3, 4}}).set_label("w");
  const Tensor other = leaf({1, 1});
  const Tensor x = constant({{1, 0}, {2, 5}});

 private:
  const int threads_ = get_num_threads();
};

TEST_F(Invariant, EverySplitAndThreadCountGivesTheSameBits) {
  for (int seed = 0; seed < seeds(); ++seed) {
    EXPECT_TRUE(splits_agree(model_for(seed), seed, true)) << "seed " << seed;
  }
}

TEST_F(Invariant, WithoutTheOptionMostSplitsDiffer) {
  int differing = 0;
  for (int seed = 0; seed < 4; ++seed)
    differing += splits_agree(model_for(seed), seed, false) ? 0 : 1;
  EXPECT_GE(differing, 3);
}

TEST_F(Invariant, GradientIsThatOfTheFullBatch) {
  for (int seed = 0; seed < seeds() / 2; ++seed) {
    const RandomModel model(seed, kFloat64, device(), seed == 9);
    const SummedLoss whole = model.loss(0, model.samples());
    (whole.loss / whole.count).backward();
    std::vector<Tensor> expected;
    for (const Tensor& each : model.parameters()) expected.push_back(each.grad());

    std::mt19937 random(seed);
    Accumulator acc(model.parameters(), {.steps = 100, .split_invariant = true});
    run_split(model, acc, 2, random);
    EXPECT_NEAR(*acc.mean_loss() * static_cast<double>(whole.count), whole.loss.item<double>(),
                1e-8);
    for (std::size_t i = 0; i < expected.size(); ++i) {
      const Tensor& found = model.parameters()[i].grad();
      ASSERT_EQ(found.defined(), expected[i].defined());
      if (!found.defined()) continue;
      EXPECT_THAT(found, IsCloseTo(expected[i], found.dtype() == kFloat64 ? 1e-11 : 1e-5))
          << "seed " << seed;
    }
  }
}

TEST_F(Invariant, ResumingInMidWindowWithAnotherSplitChangesNoBit) {
  const Scratch scratch;
  for (int seed = 0; seed < seeds() / 3; ++seed) {
    const AccumulatorOptions options{
        .steps = 100, .flat = seed % 3 == 1 && type_for(seed) != kFloat64, .split_invariant = true};
    const RandomModel model = model_for(seed), resumed = model_for(seed);
    Accumulator acc(model.parameters(), options), next(resumed.parameters(), options);
    const auto add = [](Accumulator& to, const SummedLoss& part) {
      to.backward_sum(part.loss, static_cast<double>(part.count));
    };
    add(acc, model.loss(0, 2));
    if (seed % 2 == 0) model.gradient_bits();
    save_checkpoint(scratch / "run", {.accumulator = &acc});
    load_checkpoint(scratch / "run", {.accumulator = &next});
    add(acc, model.loss(2, model.samples() - 2));
    for (std::int64_t i = 2; i < model.samples(); ++i) add(next, resumed.loss(i, 1));
    ASSERT_TRUE(acc.flush() && next.flush());
    EXPECT_TRUE(model.gradient_bits() == resumed.gradient_bits()) << "seed " << seed;

    Accumulator plain(resumed.parameters(), {.steps = 100});
    EXPECT_ERROR(load_checkpoint(scratch / "run", {.accumulator = &plain}), "is split-invariant");
  }
}

TEST_F(Invariant, HeadWithMoreLogitsThanItKeepsGivesTheSameBits) {
  if (device().type() == kSim || is_standin(device()))
    GTEST_SKIP() << "it takes too long on a simulated device";
  const Tensor table = (randn({40'000, 8}) / 3).requires_grad_();
  const Tensor ids = randint(40'000, {3, 100}, kInt64);
  const AccumulationReport report =
      check_accumulation({table}, 3, [&](std::int64_t first, std::int64_t count) {
        const Tensor part = ids.narrow(0, first, count);
        return SummedLoss{linear_cross_entropy(embedding(table, part), table, part, Reduction::Sum),
                          part.numel()};
      });
  EXPECT_TRUE(report) << report;
}

TEST_F(Invariant, LongSumsWithinASampleGiveTheSameBits) {
  if (is_standin(device())) GTEST_SKIP() << "it takes too long under the stand-in";
  const Tensor scale = random_leaf({}), data = randn({70, 70'000}, options());
  EXPECT_TRUE(check_accumulation({scale}, 70, [&](std::int64_t first, std::int64_t count) {
    const Tensor y = data.narrow(0, first, count) * scale;
    return SummedLoss{(y.sum(1) * y.norm(2, {1})).sin().sum(), count};
  }));
}

TEST_F(Invariant, EmptyMicroBatchesAndSingleSamplesOfManyTokensChangeNoBit) {
  const Tensor token = random_leaf({1, 20, 4}), weight = random_leaf({4, 4}),
               shared = random_leaf({4, 4});
  const Tensor data = randn({4, 20, 4}, options());
  const variable_list all = {token, weight, shared};
  const auto run = [&](IntArrayRef split) {
    Accumulator acc(all, {.steps = std::ssize(split), .flat = true, .split_invariant = true});
    for (const Tensor& part : data.split(split)) {
      const Tensor target = part + linear(data[0], shared);
      const Tensor guess = linear(token.expand({part.size(0), -1, -1}), weight);
      acc.backward_sum(mse_loss(guess, target, Reduction::Sum), static_cast<double>(part.numel()));
    }
    return acc.flat_gradients();
  };
  EXPECT_THAT(run({0, 1, 0, 3}), IsCloseTo(run({4}), 0));
}

TEST_F(Invariant, GradInMidWindowHasEverySampleSoFar) {
  Accumulator acc({w, other}, {.steps = 3, .split_invariant = true});
  acc.backward_sum(linear(x, w, other).sum(), 2);
  const Tensor early = w.grad();
  EXPECT_THAT(early, Holds({{3, 5}, {3, 5}}));
  acc.backward_sum(linear(x, w, other).sum(), 2);
  EXPECT_THAT(other.grad(), IsAll(4));
  nn::utils::clip_grad_norm_({w}, 0.1);
  EXPECT_ERROR(acc.flush(), "gradient of \"w\"", "clip_grad_norm_");
}

TEST_F(Invariant, DestroyingTheAccumulatorInMidWindowLeavesTheWholeSum) {
  Accumulator({w}, {.steps = 3, .split_invariant = true}).backward_sum(linear(x, w).sum(), 2);
  linear(x, w).sum().backward();
  EXPECT_THAT(w.grad(), Holds({{6, 10}, {6, 10}}));
}

TEST_F(Invariant, GradientThatMixesSamplesIsAnErrorThatNamesIt) {
  expect_refusal([&] { return linear(x, w.exp()); }, "ExpBackward0");
  expect_refusal([&] { return linear(x, w * x); }, "MulBackward0");
  expect_refusal([&] { return linear(x, linear(x, w)); }, "MmBackward0");
  expect_refusal([&] { return linear(x, w).sum() + w.pow(2).sum(); }, "PowBackward0");
  expect_refusal([&] { return linear(x, w).sum() + mm(w, w.t()).sum(); }, "MmBackward0");
  expect_refusal([&] { return zeros({1}, options()) + linear(x, w).sum() + w.abs().sum(); },
                 "AbsBackward0");
  expect_refusal([&] { return mm(w, x.t()); }, "MmBackward0");
  expect_refusal([&] { return embedding(w * x, indices({0, 1})); }, "EmbeddingBackward0");
  expect_refusal([&] { return embedding(w, indices({1, 1}), -1, true); }, "EmbeddingBackward0");
  expect_refusal([&] { return linear(x, on_backward(w, [] {})); }, "MmBackward0");
  expect_refusal(
      [&] {
        const Tensor y = linear(x, w);
        return (y - y.mean(0)).pow(2);
      },
      "mixes samples");
  const unsigned hook = w.register_hook([](const Tensor& grad) { return grad; });
  expect_refusal([&] { return linear(x, w); }, "hook");
  w.remove_hook(hook);
  const Tensor early = linear(x, w);
  expect_refusal([&] { return early.sum(); }, "before the Accumulator was made");
}

TEST_F(Invariant, MicroBatchesThatUseAParameterDifferentlyAreAnError) {
  Accumulator acc({w}, {.steps = 3, .split_invariant = true});
  const auto once = [&] { return acc.backward_sum(linear(x, w).sum(), 2); };
  const auto twice = [&] { return acc.backward_sum(linear(linear(x, w), w).sum(), 2); };
  once();
  EXPECT_ERROR(twice(), "\"w\"", "MmBackward0", "earlier micro-batch");
  twice();
  EXPECT_ERROR(once(), "\"w\"", "fewer operations");
}

TEST_F(Invariant, UnlistedLeavesGetTheirPlainGradient) {
  const Tensor shift = leaf({1, 2});
  Accumulator acc({other}, {.split_invariant = true});
  ASSERT_TRUE(acc.backward_sum(linear(x + other * shift, w.exp().log()).sum(), 2));
  EXPECT_THAT(other.grad(), Holds({4, 12}, 1e-6));
  EXPECT_THAT(shift.grad(), Holds({8, 12}, 1e-6));
  EXPECT_THAT(w.grad(), Holds({{5, 9}, {5, 9}}, 1e-6));
}

TEST_F(Invariant, TakesOnlySummedLossesAndStaysIntact) {
  EXPECT_ERROR(Accumulator({w}, {.precision = Precision::Kahan, .split_invariant = true}),
               "Float32");
  Accumulator acc({w}, {.steps = 2, .split_invariant = true});
  acc.backward_sum(linear(x, w).sum(), 2);
  EXPECT_ERROR(acc.backward(linear(x, w).mean()), "backward_sum", "as it was");
  EXPECT_ERROR(acc.micro_batch(1, [](double) {}), "micro_batch", "as it was");
  EXPECT_ERROR(acc.capture([&] { return linear(x, w).mean(); }), "capture", "split-invariant");
  EXPECT_ERROR(acc.backward_sum(linear(x, w).sum(), 0.5), "0.5", "whole");
  ASSERT_TRUE(acc.backward_sum(linear(x, w).sum(), 2));
  EXPECT_THAT(w.grad(), Holds({{1.5, 2.5}, {1.5, 2.5}}));
}

TEST_F(Invariant, CheckFindsAModelWhoseSamplesAreNotFirst) {
  const Tensor weight = random_leaf({4, 4}), data = randn({6, 20, 4}, options());
  const auto check = [&](bool time_first) {
    return check_accumulation(
        {weight}, 6,
        [&](std::int64_t first, std::int64_t count) {
          const Tensor part = data.narrow(0, first, count);
          return SummedLoss{linear(time_first ? part.transpose(0, 1) : part, weight).sin().sum(),
                            count};
        },
        2);
  };
  EXPECT_TRUE(check(false));
  EXPECT_THAT(::testing::PrintToString(check(true)), HasSubstr("is not the full batch's"));
  EXPECT_FALSE(weight.grad().defined());
}

}  // namespace
}  // namespace accrue::test
