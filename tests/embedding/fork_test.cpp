// What a child may do after fork(), whatever the parent's other threads were doing.
#include <accrue/accrue.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <functional>
#include <future>
#include <iterator>
#include <thread>

#include "tests/support/child.h"
#include "tests/support/emulator.h"

namespace accrue::test {
namespace {

bool holds_only(const Tensor& x, double value) { return x.eq(value).all().item<bool>(); }

class Forking : public ::testing::Test {
 protected:
  void SetUp() override {
#ifdef ACCRUE_SANITIZED
    GTEST_SKIP() << "a sanitizer's own allocator may be locked in the child";
#endif
    set_num_threads(1);
  }
  ~Forking() override { set_num_threads(threads_); }

  /// Forks while two threads repeat `work`, and has each child do it too.
  static void expect_children_can_repeat(const std::function<bool()>& work, int children = 40) {
    std::atomic<int> calls = 0;
    const auto repeat = [&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); ++calls) work();
    };
    const std::jthread first(repeat), second(repeat);
    for (int i = 0; i < children; ++i) {
      for (const int seen = calls; calls == seen;) std::this_thread::yield();
      ASSERT_TRUE(child_succeeds(work)) << "child " << i;
    }
  }

  /// In a child, which starts with one thread, others appear only if the work was shared.
  static bool product_is_shared() {
    return get_num_threads() == 2 && holds_only(mm(ones({256, 256}), ones({256, 256})), 256) &&
           std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}) > 1;
  }

 private:
  const int threads_ = get_num_threads();
};

TEST_F(Forking, WhileThreadsMakeTensors) {
  expect_children_can_repeat([] {
    empty_cache(kCPU);
    return empty({100'000}).numel() == 100'000 && memory_stats(kCPU).peak > 0;
  });
}

TEST_F(Forking, WhileThreadsSeedAndSetTheWarningHandler) {
  expect_children_can_repeat([] {
    manual_seed(1);
    return !set_warning_handler(nullptr);
  });
}

TEST_F(Forking, WhileThreadsChangeHooksAndTrace) {
  const Tensor w = ones({1}, requires_grad());
  const autograd::Trace trace;
  expect_children_can_repeat([&] {
    w.remove_hook(w.register_hook([](const Tensor&) {}));
    return trace.accumulations().empty() && (w * 2).requires_grad();
  });
}

TEST_F(Forking, WhileThreadsSumIntoALeafLeavesNoSumHalfAdded) {
  const Tensor w = zeros({1 << 16}, requires_grad());
  const Tensor seed = ones({1 << 16});
  const pid_t parent = getpid();
  expect_children_can_repeat([&] {
    w.backward(seed);
    return getpid() == parent || holds_only(w.grad(), w.grad()[0].item<double>());
  });
}

TEST_F(Forking, WhileThreadsUseSimulatedDevices) {
  const sim::Machine machine({.locations = false});
  const Device device(kSim, 0);
  expect_children_can_repeat([&] { return holds_only(ones({1000}, device) * 3, 3); });
}

TEST_F(Forking, WhileAThreadIsHeldUpInACheckpointsFunction) {
  std::promise<void> replaying, forked;
  int calls = 0;
  const Tensor x = full({4}, 3.0, requires_grad());
  const auto square = [&](const autograd::variable_list& inputs) {
    if (++calls == 2) {
      replaying.set_value();
      forked.get_future().wait();
    }
    const Tensor copy = inputs[0].clone();
    return autograd::variable_list{copy * copy};
  };
  const Tensor loss = autograd::checkpoint(square, {x})[0].sum();
  const auto gradient_is_right = [&] { return holds_only(autograd::grad({loss}, {x})[0], 6); };
  auto in_parent = std::async(std::launch::async, gradient_is_right);
  replaying.get_future().wait();
  EXPECT_TRUE(child_succeeds(gradient_is_right));
  forked.set_value();
  EXPECT_TRUE(in_parent.get());
}

TEST_F(Forking, FromAKernelThatHoldsTheSimulatorsLock) {
  const sim::Machine machine({.locations = false});
  bool succeeded = false;
  sim::launch("forks", {.reads = {ones({1}, Device(kSim, 0))}},
              [&] { succeeded = child_succeeds([] { return holds_only(ones({1000}), 1); }); });
  synchronize(Device(kSim, 0));
  EXPECT_TRUE(succeeded);
}

#ifdef _OPENMP
TEST_F(Forking, ChildHasAllItsThreadsBeforeAndAfterParallelWork) {
  SKIP_IF_CHILD_CANNOT_START_THREADS();
  set_num_threads(2);
  EXPECT_TRUE(child_succeeds(product_is_shared));
  EXPECT_TRUE(child_succeeds([] {
    return product_is_shared() &&
           child_succeeds([] { return child_succeeds(product_is_shared) && product_is_shared(); });
  }));
}

TEST_F(Forking, ChildHasAllItsThreadsAfterTheHostProgramsOwnOpenMp) {
  SKIP_IF_CHILD_CANNOT_START_THREADS();
  set_num_threads(2);
  int team = 0;
#pragma omp parallel num_threads(2) reduction(+ : team)
  ++team;
  ASSERT_EQ(team, 2);
  EXPECT_TRUE(child_succeeds(product_is_shared));
}
#endif

}  // namespace
}  // namespace accrue::test
