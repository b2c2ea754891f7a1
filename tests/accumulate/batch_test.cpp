// A pass's small gradients share launches, and the program cannot tell.
#include <thread>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

/// Leaves that already have a gradient of ones.
variable_list leaves_with_gradients(int count, TensorOptions options) {
  variable_list leaves;
  for (int i = 0; i < count; ++i) {
    leaves.push_back(zeros({16}, options).requires_grad_());
    leaves.back().mutable_grad() = ones({16}, options);
  }
  return leaves;
}

class SharedLaunches : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!DeviceTest::device().is_cpu()) GTEST_SKIP() << "it makes its own machine";
    machine.emplace(sim::Options{.devices = 2, .reuse_at_once = true, .locations = false});
  }
  void TearDown() override {
    if (machine) {
      EXPECT_THAT(machine->races(), ::testing::IsEmpty());
    }
  }

  /// Sends leaf i a gradient of i, and returns how many launches that took.
  std::int64_t launches_to_add(const variable_list& leaves) {
    variable_list seeds;
    for (const Tensor& each : leaves) seeds.push_back(full_like(each, seeds.size() % 100));
    const std::int64_t before = machine->counts().launches;
    autograd::backward(leaves, seeds);
    return machine->counts().launches - before;
  }

  static void expect_added_once(const variable_list& leaves) {
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      EXPECT_THAT(leaves[i].grad(), IsAll(1.0 + i % 100));
    }
  }

  const Device first{kSim, 0};
  std::optional<sim::Machine> machine;
};

TEST_F(SharedLaunches, ThreeHundredSmallGradientsTakeOne) {
  const variable_list leaves = leaves_with_gradients(300, first);
  EXPECT_EQ(launches_to_add(leaves), 1);
  expect_added_once(leaves);
}

TEST_F(SharedLaunches, AlsoInMixedTypesAndInOneFlatBuffer) {
  const variable_list leaves = leaves_with_gradients(300, dtype(kBFloat16).device(first));
  const Accumulator owner(leaves, {.flat = true});
  EXPECT_EQ(launches_to_add(leaves), 1);
  expect_added_once(leaves);
  EXPECT_TRUE(leaves[299].grad().is_alias_of(owner.flat_gradients()));
}

TEST_F(SharedLaunches, EachDeviceTakesOne) {
  variable_list leaves;
  for (int i = 0; i < 20; ++i) leaves.push_back(leaves_with_gradients(1, Device(kSim, i % 2))[0]);
  EXPECT_EQ(launches_to_add(leaves), 2);
  expect_added_once(leaves);
}

TEST_F(SharedLaunches, ThreadsThatShareLeavesLoseNothing) {
  const variable_list leaves = leaves_with_gradients(100, first);
  const Tensor joined = cat(leaves);
  const Tensor seed = ones_like(joined);
  const auto passes = [&] {
    for (int pass = 0; pass < 20; ++pass) joined.backward(seed, /*retain_graph=*/true);
  };
  std::thread other(passes);
  passes();
  other.join();
  for (const Tensor& each : leaves) EXPECT_THAT(each.grad(), IsAll(41));
}

TEST_F(SharedLaunches, WindowWaitsForItsDevicesOnce) {
  for (const std::optional<double> max_norm : {std::optional<double>(), std::optional(1.0)}) {
    const Tensor near = zeros({1}, first).requires_grad_();
    const Tensor far = zeros({1}, Device(kSim, 1)).requires_grad_();
    Accumulator acc({near, far}, {.max_norm = max_norm, .loss_scaling = LossScaling()});
    const Tensor loss = near * 3 + (far * 4).to(first);
    const std::int64_t before = machine->counts().host_waits;
    ASSERT_TRUE(acc.backward(loss));
    EXPECT_EQ(machine->counts().host_waits - before, 1);
    EXPECT_THAT(near.grad(), IsAll(max_norm ? 0.6 : 3, 1e-6));
    EXPECT_THAT(far.grad(), IsAll(max_norm ? 0.8 : 4, 1e-6));
  }
}

using SmallGradients = DeviceTest;

TEST_F(SmallGradients, AreThereForHooksNodesAndCallbacks) {
  const variable_list w = leaves_with_gradients(4, options());
  const Tensor early = w[0] * 1;
  early.register_hook([&](const Tensor&) {
    EXPECT_THAT(w[1].grad(), IsAll(2));
    autograd::queue_callback([&] { EXPECT_THAT(w[0].grad(), IsAll(2)); });
  });
  const Tensor middle = on_backward(early + w[1], [&] { EXPECT_THAT(w[2].grad(), IsAll(2)); });
  int calls = 0;
  w[3].register_post_accumulate_grad_hook([&](const Tensor& self) {
    ++calls;
    EXPECT_THAT(self.grad(), IsAll(2));
  });
  (middle + w[2] + w[3]).sum().backward();
  EXPECT_EQ(calls, 1);
}

TEST_F(SmallGradients, AllReachOneTensorThatSeveralLeavesShare) {
  const variable_list w = leaves_with_gradients(3, options());
  w[1].mutable_grad() = w[2].mutable_grad() = w[0].grad();
  (w[0] + w[1] * 2 + w[2] * 4).sum().backward();
  EXPECT_THAT(w[0].grad(), IsAll(8));
}

TEST_F(SmallGradients, TermThatIsAnotherLeafsGradientIsReadBeforeThatChanges) {
  const variable_list w = leaves_with_gradients(2, options());
  const Tensor runs_last = w[1] * 10;
  autograd::backward({runs_last, w[0]}, {ones({16}, options()), w[1].grad()});
  EXPECT_THAT(w[0].grad(), IsAll(2));
  EXPECT_THAT(w[1].grad(), IsAll(11));
}

}  // namespace
}  // namespace accrue::test
