// Which nodes a pass runs, in what order and in what mode.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class SchedulingTest : public DeviceTest {
 protected:
  const Tensor w = leaf(1);
  Log log;
};

TEST_F(SchedulingTest, NodeRunsOnceAfterEveryEdgeIntoIt) {
  const Tensor shared = logged(w, log, "shared");
  (shared + shared + logged(shared, log, "branch") * 3).backward();
  EXPECT_EQ(log, (Log{"branch", "shared"}));
  EXPECT_THAT(w.grad(), Holds(5));
}

TEST_F(SchedulingTest, WorkGrowsWithNodesAndNotWithPaths) {
  Tensor y = w;
  for (int level = 0; level < 100; ++level) y = y + y;
  y.backward();
  EXPECT_THAT(w.grad(), Holds(0x1p100));
}

TEST_F(SchedulingTest, NodeWithOnlyUndefinedGradientsStillRuns) {
  const Tensor starved = with_backward(w, [&](const Tensor& grad) {
    EXPECT_FALSE(grad.defined());
    return constant(7);
  });
  sending(starved.exp() * 2, [] { return Tensor(); }).backward();
  EXPECT_THAT(w.grad(), Holds(7));
}

TEST_F(SchedulingTest, LaterForwardOperationRunsFirst) {
  const Tensor a = logged(w, log, "a");
  const Tensor b = logged(w, log, "b");
  const Tensor c = logged(a, log, "c");
  const Tensor d = logged(w, log, "d");
  EXPECT_LT(a.grad_fn()->sequence_nr(), b.grad_fn()->sequence_nr());
  stack({b, d, c}).sum().backward();
  EXPECT_EQ(log, (Log{"d", "c", "b", "a"}));
}

TEST_F(SchedulingTest, ManyReadyNodesRunLatestFirst) {
  variable_list made;
  Log expected;
  for (int i = 0; i < 50; ++i) {
    made.push_back(logged(w, log, std::to_string(i)));
    expected.push_back(std::to_string(49 - i));
  }
  variable_list shuffled;
  for (int i = 0; i < 50; ++i) shuffled.push_back(made[i * 13 % 50]);
  autograd::backward(shuffled);
  EXPECT_EQ(log, expected);
}

TEST_F(SchedulingTest, LeafAccumulatesAsSoonAsItIsReady) {
  const NodePtr oldest = accumulator(w);
  w.register_post_accumulate_grad_hook([&](const Tensor&) { log.emplace_back("leaf"); });
  const Tensor other = logged(leaf(1), log, "other");
  (other + logged(w, log, "producer")).backward();
  EXPECT_EQ(log, (Log{"producer", "leaf", "other"}));
}

TEST_F(SchedulingTest, RootMayFeedAnotherRootOrRepeat) {
  const Tensor inner = logged(w * 2, log, "inner");
  const Tensor outer = inner * 3;
  autograd::backward({inner, outer, outer, w},
                     {constant(1), constant(10), constant(100), Tensor()});
  EXPECT_EQ(log, Log{"inner"});
  EXPECT_THAT(w.grad(), Holds(2 + 60 + 600 + 1));
}

TEST_F(SchedulingTest, StepsOfOneNodeComeInOrder) {
  const Tensor y = with_backward(logged(w, log, "next"), [&](const Tensor&) {
    log.emplace_back("node");
    return constant({1, 2}, kFloat64);
  });
  after(y.grad_fn(), [&](const variable_list& outputs) {
    log.emplace_back("post");
    EXPECT_THAT(outputs[0], Holds(3));
    EXPECT_EQ(outputs[0].scalar_type(), kFloat32);
  });
  before(y.grad_fn(), [&](const variable_list&) { log.emplace_back("pre"); });
  y.register_hook([&](const Tensor&) { log.emplace_back("tensor"); });
  y.backward();
  EXPECT_EQ(log, (Log{"tensor", "pre", "node", "post", "next"}));
}

TEST_F(SchedulingTest, OutputsArePassedOnInEdgeOrder) {
  const Tensor root = constant(0);
  attach_probe({w, w, w}, {root}, [](const variable_list&) {
    return variable_list{constant(0x1p24), constant(-0x1p24), constant(0.25)};
  });
  root.backward();
  EXPECT_THAT(w.grad(), Holds(0.25));
}

TEST_F(SchedulingTest, GradModeInsideIsCreateGraphWhateverItIsOutside) {
  bool inside = false;
  const Tensor y = on_backward(w, [&] { inside = GradMode::is_enabled(); });
  for (const bool outside : {false, true}) {
    for (const bool create_graph : {true, false}) {
      const AutoGradMode mode(outside);
      autograd::grad({y}, {w}, {}, true, create_graph);
      EXPECT_EQ(inside, create_graph);
      EXPECT_EQ(GradMode::is_enabled(), outside);
    }
  }
}

TEST_F(SchedulingTest, NodeThatLeavesGradModeOnDoesNotAffectTheNext) {
  const Tensor next = on_backward(w, [] { EXPECT_FALSE(GradMode::is_enabled()); });
  on_backward(next, [] { GradMode::set_enabled(true); }).backward();
}

TEST_F(SchedulingTest, CallbacksRunInOrderAfterThePassAndMayQueueMore) {
  const Tensor y = on_backward(w, [&] {
    autograd::queue_callback([&] {
      EXPECT_THAT(w.grad(), Holds(1));
      log.emplace_back("first");
      autograd::queue_callback([&] { log.emplace_back("third"); });
    });
    autograd::queue_callback([&] { log.emplace_back("second"); });
  });
  y.backward();
  w.backward();
  EXPECT_EQ(log, (Log{"first", "second", "third"}));
}

TEST_F(SchedulingTest, CallbackNeedsARunningPass) {
  w.backward();
  EXPECT_ERROR(autograd::queue_callback([] {}), "queue_callback");
}

TEST_F(SchedulingTest, NestedPassFinishesWithItsOwnCallbacksBeforeTheOuterGoesOn) {
  const Tensor inner = on_backward(logged(w, log, "inner"), [&] {
    autograd::queue_callback([&] { log.emplace_back("inner callback"); });
  });
  const Tensor waiting = logged(w, log, "outer");
  const Tensor nesting = on_backward(w, [&] {
    autograd::queue_callback([&] { log.emplace_back("outer callback"); });
    inner.backward();
    autograd::queue_callback([&] { log.emplace_back("last callback"); });
  });
  (waiting + nesting).backward();
  EXPECT_EQ(log, (Log{"inner", "inner callback", "outer", "outer callback", "last callback"}));
  EXPECT_THAT(w.grad(), Holds(3));
}

TEST_F(SchedulingTest, NestedPassMayRunNodesThatTheOuterIsStillSummingFor) {
  const Tensor shared = w * 2;
  const Tensor inner = shared * 100;
  const Tensor nesting = on_backward(shared, [&] { backward_retaining(inner); });
  (nesting + shared * 10).backward();
  EXPECT_THAT(w.grad(), Holds(222));
}

TEST_F(SchedulingTest, NestedGradInAHookSeesOnlyItsOwnGraph) {
  const Tensor matrix = leaf({{3}});
  const Tensor y = mm(constant({{2}}), matrix);
  y.register_hook([&](const Tensor& grad) {
    const AutoGradMode recording(true);
    return grad * grad_of(mm(matrix, matrix), matrix);
  });
  (y + mm(constant({{1}}), matrix)).backward();
  EXPECT_THAT(matrix.grad(), Holds({{2 * 6 + 1}}));
}

TEST_F(SchedulingTest, GradModeIsRestoredAfterANestedPass) {
  const Tensor inner = w * 2;
  const Tensor y = on_backward(w, [&] {
    grad_of(inner, w);
    EXPECT_TRUE(GradMode::is_enabled());
  });
  EXPECT_THAT(recorded_grad_of(y, w), Holds(1));
}

/// Each level adds one to the gradient of `w`, and starts the next from inside its pass.
void nest(const Tensor& w, int levels) {
  if (levels == 0) return;
  const AutoGradMode recording(true);
  on_backward(w, [&] { nest(w, levels - 1); }).backward();
}

TEST_F(SchedulingTest, PassesNestHundredsDeep) {
  nest(w, 200);
  EXPECT_THAT(w.grad(), Holds(200));
}

TEST_F(SchedulingTest, NestingWithoutEndIsAnErrorAndNotACrash) {
  EXPECT_ERROR(nest(w, -1), "nest");
  w.mutable_grad().reset();
  nest(w, 3);
  EXPECT_THAT(w.grad(), Holds(3));
}

}  // namespace
}  // namespace accrue::test
