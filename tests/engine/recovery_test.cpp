// What a failure inside a pass leaves behind. Every test ends by checking that the next step works.
#include <stdexcept>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

struct UsersOwn {};

[[noreturn]] void raise_own() { throw UsersOwn(); }

class RecoveryTest : public DeviceTest {
 protected:
  void TearDown() override {
    EXPECT_TRUE(GradMode::is_enabled());
    EXPECT_ERROR(autograd::queue_callback([] {}), "queue_callback");
    w.mutable_grad().reset();
    (mm(w, w) + w).backward();
    EXPECT_THAT(w.grad(), Holds({{7}}));
    DeviceTest::TearDown();
  }

  const Tensor w = leaf({{3}});
  /// An old graph keeps the accumulator, and any state that a failed pass left on it, alive.
  const Tensor old_graph = w + 1;
  Log log;
};

TEST_F(RecoveryTest, FirstExceptionReachesTheCallerAndLaterNodesAreDropped) {
  const Tensor dropped = on_backward(logged(w, log, "dropped"), [] { throw std::logic_error(""); });
  const Tensor failing = on_backward(w, raise_own);
  const Tensor finished = leaf(1);
  EXPECT_THROW((dropped + failing + finished * 5).backward(), UsersOwn);
  EXPECT_EQ(log, Log{});
  EXPECT_THAT(finished.grad(), Holds(5));
}

TEST_F(RecoveryTest, HooksOwnExceptionReachesTheCaller) {
  const auto on_tensor = [](const Tensor&) { raise_own(); };
  const auto on_node = [](const variable_list&) { raise_own(); };
  for (const bool accumulated : {false, true}) {
    const unsigned key =
        accumulated ? w.register_post_accumulate_grad_hook(on_tensor) : w.register_hook(on_tensor);
    EXPECT_THROW(mm(w, w).backward(), UsersOwn);
    w.remove_hook(key);
  }
  for (const auto add_hook : {before, after}) {
    const Tensor y = mm(w, w);
    add_hook(y.grad_fn(), on_node);
    EXPECT_THROW(y.backward(), UsersOwn);
  }
}

TEST_F(RecoveryTest, PartialSumsOfAFailedPassDoNotReachTheNext) {
  bool fails = true;
  const Tensor shared = w * 2;
  const Tensor loss = on_backward(shared,
                                  [&] {
                                    if (fails) raise_own();
                                  }) +
                      shared * 10;
  EXPECT_THROW(backward_retaining(loss), UsersOwn);
  fails = false;
  loss.backward();
  EXPECT_THAT(w.grad(), Holds({{22}}));
}

TEST_F(RecoveryTest, CallbacksOfAFailedPassNeverRun) {
  const Tensor y = on_backward(on_backward(w, raise_own), [&] {
    autograd::queue_callback([&] { log.emplace_back("callback"); });
  });
  EXPECT_THROW(y.backward(), UsersOwn);
  w.backward();
  EXPECT_EQ(log, Log{});
}

TEST_F(RecoveryTest, CallbacksExceptionReachesTheCaller) {
  EXPECT_THROW(on_backward(w, [] { autograd::queue_callback(raise_own); }).backward(), UsersOwn);
}

TEST_F(RecoveryTest, NestedFailureReachesTheOuterCallerUnlessCaught) {
  const Tensor inner = on_backward(w, raise_own) + w;
  EXPECT_THROW(on_backward(w, [&] { inner.backward(); }).backward(), UsersOwn);
  const Tensor catching = on_backward(w, [&] { EXPECT_THROW(inner.backward(), UsersOwn); });
  EXPECT_THAT(grad_of(catching + w * 10, w), Holds({{11}}));
}

TEST_F(RecoveryTest, SecondBackward) {
  const Tensor y = mm(w, w);
  y.backward();
  EXPECT_ERROR(y.backward(), "MmBackward0", "retain_graph");
}

TEST_F(RecoveryTest, ChangedSavedTensorWritesNothing) {
  const Tensor x = constant({{1}});
  const Tensor y = mm(x, w);
  x.zero_();
  EXPECT_ERROR(y.backward(), "MmBackward0", "in place");
  EXPECT_FALSE(w.grad().defined());
}

// No machine has room for a gradient of this many elements.
constexpr std::int64_t kTooMany = std::int64_t{1} << 50;

TEST_F(RecoveryTest, OutOfMemoryInAFormula) {
  const Tensor y = w.expand({kTooMany, 1})[0];
  EXPECT_ERROR(y.backward(), "memory", std::to_string(kTooMany * 4));
}

TEST_F(RecoveryTest, OutOfMemoryForAFirstGradientLeavesItUndefined) {
  const Tensor table = constant({{1}}).expand({kTooMany, 1}).detach().requires_grad_();
  EXPECT_ERROR(embedding(table, indices({0})).backward(), "memory");
  EXPECT_ERROR(table.backward(table.detach()), "memory");
  EXPECT_FALSE(table.grad().defined());
  sparse_lookup(table, indices({0})).backward();
  EXPECT_THAT(table.grad()._values(), Holds({{1}}));
}

}  // namespace
}  // namespace accrue::test
