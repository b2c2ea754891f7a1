// A program and its own shared library each hold a copy of the code, and are one runtime.
#include "tests/embedding/own_library.h"
#include "tests/support/child.h"

#include <gtest/gtest.h>

#include <thread>

// Both binaries define the shared state, on purpose. Definitions of different sizes stay an error.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "detect_odr_violation=1"; }

namespace accrue::test {
namespace {

TEST(OwnLibrary, RecordsPartsOfOneGraphForDerivativesOfAnyOrder) {
  const Tensor x = full({}, 2.0, requires_grad());
  const Tensor slope = autograd::grad({own_library::square(x) * x}, {x}, {}, true, true)[0];
  EXPECT_EQ(slope.item<double>(), 12);
  own_library::backward(slope);
  EXPECT_EQ(x.grad().item<double>(), 12);
  EXPECT_FALSE(x.grad().requires_grad());
}

TEST(OwnLibrary, FollowsTheProgramsGradModeAndSeed) {
  const Tensor x = ones({}, requires_grad());
  const NoGradGuard no_grad;
  EXPECT_FALSE(own_library::square(x).requires_grad());
  manual_seed(3);
  const Tensor first = rand({4}), second = rand({4});
  manual_seed(3);
  EXPECT_TRUE(own_library::random(4).equal(first));
  EXPECT_TRUE(rand({4}).equal(second));
}

TEST(OwnLibrary, IsRecomputedWithTheSameDropoutMask) {
  const Tensor x = ones({64}, requires_grad());
  const auto body = [](const autograd::variable_list& inputs) -> autograd::variable_list {
    return {own_library::square(own_library::dropout(inputs[0]))};
  };
  const Tensor y = autograd::checkpoint(body, {x})[0];
  y.sum().backward();
  EXPECT_TRUE(x.grad().equal(2 * y));
}

TEST(OwnLibrary, TakesPartInTheProgramsWindow) {
  for (const bool invariant : {false, true}) {
    const Tensor w = zeros({1, 2}, requires_grad());
    const auto optimizer = own_library::sgd(w, 1);
    Accumulator accumulator({w}, {.steps = 2, .split_invariant = invariant});
    accumulator.backward_sum(own_library::linear(full({1, 2}, 8.0), w).sum(), 1);
    EXPECT_TRUE(accumulator.backward_sum(own_library::linear(full({3, 2}, 4.0), w).sum(), 3));
    optimizer->step();
    EXPECT_TRUE(w.equal(full({1, 2}, -(8.0 + 3 * 4) / 4)));
  }
}

TEST(OwnLibrary, UsesTheProgramsDevicesAndStreams) {
  const sim::Machine machine;
  const StreamGuard side{Stream(kSim)};
  const Tensor x = full({4}, 3.0, device(kSim).requires_grad(true));
  own_library::backward(own_library::square(x).sum());
  EXPECT_EQ(x.grad().sum().item<double>(), 24);
  EXPECT_TRUE(machine.races().empty());
}

TEST(OwnLibrary, CountsItsMemoryWithTheProgramsAndThrowsTheSameErrors) {
  const std::int64_t before = memory_stats(kCPU).in_use;
  {
    const Tensor large = own_library::random(1 << 16);
    EXPECT_GE(memory_stats(kCPU).in_use, before + (4 << 16));
  }
  EXPECT_EQ(memory_stats(kCPU).in_use, before);
  EXPECT_THROW(own_library::random(-1), Error);
}

TEST(OwnLibrary, WorksAfterAForkByAWorkerThatOnlyCalledIt) {
  std::thread([] {
    own_library::random(1);
    EXPECT_TRUE(child_succeeds([] { return own_library::square(rand({2})).numel() == 2; }));
  }).join();
}

}  // namespace
}  // namespace accrue::test
