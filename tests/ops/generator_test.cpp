// Generators, and the distributions that are made of the uniform and the normal one.
#include <atomic>
#include <cmath>
#include <thread>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using Generators = DeviceTest;

TEST_F(Generators, ASamplingThreadLeavesSeededTrainingAsItIs) {
  const auto train = [] {
    manual_seed(3);
    Tensor masks = zeros({8});
    for (int step = 0; step < 200; ++step) masks += dropout(ones({8}), 0.5, true);
    return masks;
  };
  const Tensor alone = train();
  std::atomic<int> samples = 0;
  std::jthread server([&](const std::stop_token& stop) {
    const Generator own(4);
    for (; !stop.stop_requested(); ++samples) bernoulli(rand({4}, own), own);
  });
  while (samples == 0) std::this_thread::yield();
  EXPECT_THAT(train(), IsCloseTo(alone, 0));
}

TEST_F(Generators, EveryDrawTakesItsOwnGenerator) {
  using Source = std::optional<Generator>;
  const Tensor half = full({32}, 0.5, options());
  const std::function<Tensor(const Source&)> draws[] = {
      [](const Source& g) { return rand({32}, g, options()); },
      [](const Source& g) { return randn({32}, g, options()); },
      [](const Source& g) { return randint(100, {32}, g, options(kInt64)); },
      [](const Source& g) { return randperm(32, g, options(kInt64)); },
      [](const Source& g) { return normal(1, 2, {32}, g, options()); },
      [&](const Source& g) { return normal(half, half, g); },
      [&](const Source& g) { return normal(half, 2, g); },
      [&](const Source& g) { return normal(2, half, g); },
      [&](const Source& g) { return bernoulli(half, g); },
      [&](const Source& g) { return half.clone().uniform_(1, 2, g); },
      [&](const Source& g) { return half.clone().normal_(1, 2, g); },
      [&](const Source& g) { return half.clone().bernoulli_(0.5, g); },
      [&](const Source& g) { return half.clone().random_(0, 9, g); }};
  for (const auto& draw : draws) {
    manual_seed(5);
    const Generator own = make_generator<CPUGeneratorImpl>(5);
    const Tensor first = draw(own);
    EXPECT_FALSE(equal(draw(own), first));
    EXPECT_THAT(draw(std::nullopt), IsCloseTo(first, 0));
  }
}

TEST_F(Generators, StateCanBeSavedAndCloned) {
  const Generator own(7);
  rand({2}, own);
  const Tensor state = own.get_state();
  const Generator twin = own.clone();
  const Tensor next = rand({4}, own, options());
  EXPECT_THAT(rand({4}, twin, options()), IsCloseTo(next, 0));
  own.set_current_seed(1);
  own.set_state(state);
  EXPECT_EQ(own.current_seed(), 7);
  EXPECT_THAT(rand({4}, own, options()), IsCloseTo(next, 0));
  EXPECT_ERROR(own.set_state(zeros({16})), "set_state", "float32 [16]");
  EXPECT_ERROR(Generator().set_current_seed(1), "set_current_seed", "undefined");
}

TEST_F(Generators, ARecomputationSetsNoSeedAgain) {
  const Generator own(1);
  const auto noisy = [&](const Tensor& in) {
    own.set_current_seed(5);
    manual_seed(6);
    return in * rand({3}, own, options()) * rand({3}, options());
  };
  const auto next = [&] { return cat({rand({3}, own), rand({3})}); };
  const Tensor x = ones({3}, options()).requires_grad_();
  noisy(x).sum().backward();
  const Tensor expected = next();
  autograd::checkpoint(noisy, x).sum().backward();
  EXPECT_THAT(next(), IsCloseTo(expected, 0));
}

TEST_F(Generators, CheckpointDrawsTheSameNumbersAgain) {
  const Generator own(7);
  const Tensor x = leaf({1, 1, 1});
  const Tensor y =
      autograd::checkpoint([&](const Tensor& in) { return in * rand({3}, own, options()); }, x);
  const Tensor state = own.get_state();
  y.sum().backward();
  EXPECT_THAT(x.grad(), IsCloseTo(y, 0));
  EXPECT_THAT(own.get_state(), IsCloseTo(state, 0));
}

TEST_F(Generators, DistributionsHaveTheirMoments) {
  constexpr std::int64_t kCount = 4096;
  const auto expect_moments = [](const Tensor& x, double mean, double deviation) {
    const double error = 4 * deviation / std::sqrt(kCount);
    EXPECT_NEAR(x.mean().item<double>(), mean, error);
    EXPECT_NEAR(x.std().item<double>(), deviation, error);
  };
  const Tensor x = empty({kCount}, options());
  expect_moments(x.uniform_(-1, 5), 2, std::sqrt(3));
  expect_moments(x.normal_(3, 0.5), 3, 0.5);
  expect_moments(x.bernoulli_(0.2), 0.2, 0.4);
  expect_moments(x.random_(1, 4), 2, std::sqrt(2.0 / 3));
  expect_moments(bernoulli(full_like(x, 0.8)), 0.8, 0.4);
  expect_moments(normal(full_like(x, -1), constant({2})), -1, 2);
  EXPECT_LT(x.to(kBFloat16).uniform_().max().item<double>(), 1);
}

TEST_F(Generators, FeatureDropoutTakesWholeChannels) {
  const Tensor kept = feature_dropout(ones({8, 8, 3, 2}, options()), 0.5, true);
  EXPECT_THAT(kept.amax({2, 3}), IsCloseTo(kept.amin({2, 3}), 0));
  EXPECT_THAT(kept.max(), Holds(2));
  EXPECT_THAT(kept.min(), Holds(0));
}

}  // namespace
}  // namespace accrue::test
