// Nodes written by hand, and the checks on what they return.
#include <cmath>
#include <utility>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using NodeTest = DeviceTest;

struct ScaleBackward : autograd::Node {
  explicit ScaleBackward(Log& events) : log(events) {}

  variable_list apply(variable_list&& grads) override {
    variable_list results(2);
    for (std::size_t i = 0; i < 2; ++i) {
      if (!task_should_compute_output(i)) continue;
      log.push_back("edge " + std::to_string(i));
      results[i] = grads[0] * (i + 2);
    }
    return results;
  }
  void release_variables() override { log.emplace_back("release"); }

  Log& log;
};

/// 2 * a + 3 * b.
Tensor scale(const Tensor& a, const Tensor& b, Log& log) {
  Tensor result = 2 * a.detach() + 3 * b.detach();
  const NodePtr node = autograd::make_node<ScaleBackward>(log);
  node->set_next_edges(autograd::collect_next_edges(a, b));
  autograd::set_history(result, node);
  return result;
}

void send(const Tensor& to, const Tensor& grad) {
  sending(to, [&] { return grad; }).backward();
}

TEST_F(NodeTest, JoinsTheGraphUnderItsClassName) {
  Log log;
  const Tensor a = leaf({1});
  const Tensor y = scale(a * 10, constant({1}), log);
  const NodePtr& node = y.grad_fn();
  EXPECT_THAT(node->name(), HasSubstr("ScaleBackward"));
  EXPECT_EQ(node->next_edge(0).function->name().rfind("MulBackward", 0), 0U);
  EXPECT_TRUE(node->should_compute_output(0));
  EXPECT_FALSE(node->should_compute_output(1));
  EXPECT_EQ(node->stream().has_value(), !device().is_cpu());
  EXPECT_ERROR(node->next_edge(2), "2");
  y.backward();
  EXPECT_THAT(a.grad(), Holds({20}));
}

TEST_F(NodeTest, KnowsWhichOutputsThePassWants) {
  Log log;
  const Tensor b = leaf(1);
  EXPECT_THAT(grad_of(scale(leaf(1), b, log), b), Holds(3));
  EXPECT_EQ(log, (Log{"edge 1", "release"}));
}

TEST_F(NodeTest, IsReleasedAfterItsPostHooksUnlessTheGraphIsRetained) {
  Log log;
  const Tensor y = scale(logged(leaf(1), log, "next"), constant(1), log);
  after(y.grad_fn(), [&](const variable_list&) { log.emplace_back("post"); });
  backward_retaining(y);
  EXPECT_EQ(std::exchange(log, {}), (Log{"edge 0", "post", "next"}));
  y.backward();
  EXPECT_EQ(log, (Log{"edge 0", "post", "release", "next"}));
}

TEST_F(NodeTest, BuiltInNodeMayBeCalledDirectly) {
  const Tensor a = leaf({{2}});
  const Tensor b = leaf({{3}});
  const Tensor y = mm(a, b);
  const variable_list grads = (*y.grad_fn())({constant({{10}})});
  EXPECT_THAT(grads[0], Holds({{30}}));
  EXPECT_THAT(grads[1], Holds({{20}}));
  EXPECT_FALSE(b.grad().defined());
  EXPECT_ERROR((*y.grad_fn())({}), "MmBackward0", "0");
}

TEST_F(NodeTest, HistoryIsOnlyForAFloatingTensorWithoutOne) {
  const NodePtr node = (leaf(1) * 2).grad_fn();
  EXPECT_ERROR(autograd::set_history(indices({1}), node), "set_history", "int64");
  EXPECT_ERROR(autograd::set_history(leaf(1) * 2, node), "set_history");
  EXPECT_ERROR(autograd::set_history(constant(1), nullptr), "set_history");
}

TEST_F(NodeTest, EdgeToAnInputThatDoesNotExistIsAnError) {
  const Tensor y = on_backward(leaf(1), [] {});
  EXPECT_ERROR(
      {
        y.grad_fn()->set_next_edges({autograd::Edge((leaf(1) * 2).grad_fn(), 5)});
        y.backward();
      },
      "5");
}

TEST_F(NodeTest, MustReturnOneGradientPerEdge) {
  for (const std::size_t count : {1, 3}) {
    const Tensor root = constant(0);
    attach_probe({leaf(1), leaf(1)}, {root},
                 [=](const variable_list& grads) { return variable_list(count, grads[0]); });
    EXPECT_ERROR(root.backward(), "Probe", std::to_string(count), "2");
  }
}

TEST_F(NodeTest, GradientForANullEdgeIsIgnored) {
  const Tensor w = leaf(1);
  const Tensor root = constant(0);
  attach_probe({constant(1), w}, {root}, [](const variable_list& grads) {
    return variable_list{indices({1, 2, 3}), grads[0]};
  });
  root.backward();
  EXPECT_THAT(w.grad(), Holds(1));
}

TEST_F(NodeTest, BroadcastGradientIsSummedDown) {
  const Tensor column = leaf({{0}, {0}});
  send(column, constant({{{1, 2}, {3, 4}}, {{10, 20}, {30, 40}}}));
  EXPECT_THAT(column.grad(), Holds({{33}, {77}}));
  const Tensor one = leaf({0});
  send(one, zeros({0}, options()));
  EXPECT_THAT(one.grad(), Holds({0}));
}

TEST_F(NodeTest, GradientIsNeverExpandedOrReshaped) {
  const Tensor w = random_leaf({2, 3});
  EXPECT_ERROR(send(w, ones({3}, options())), "Probe", "[3]", "[2, 3]");
  EXPECT_ERROR(send(w, ones({1, 3}, options())), "Probe", "[1, 3]", "[2, 3]");
  EXPECT_ERROR(send(w, ones({3, 2}, options())), "Probe", "[3, 2]", "[2, 3]");
  EXPECT_ERROR(send(w, constant(1)), "Probe", "[]", "[2, 3]");
  EXPECT_FALSE(w.grad().defined());
}

TEST_F(NodeTest, GradientIsCastFromAnyType) {
  for (const ScalarType type : {kInt64, kBool, kBFloat16, kFloat64}) {
    const Tensor w = leaf({0, 0});
    send(w, constant({{1, 0}, {1, 1}}, type));
    EXPECT_THAT(w.grad(), Holds({2, 1}));
    EXPECT_EQ(w.grad().scalar_type(), kFloat32);
  }
}

TEST_F(NodeTest, PostHookResultsReachTheNextNodeUnchecked) {
  Tensor seen;
  const Tensor y = with_backward(leaf(1), [&](Tensor grad) {
                     seen = std::move(grad);
                     return Tensor();
                   }).clone();
  y.grad_fn()->add_post_hook([](const variable_list&, const variable_list&) {
    return variable_list{constant({1, 2}, kFloat64)};
  });
  y.backward();
  EXPECT_THAT(seen, Holds({1, 2}));
}

TEST_F(NodeTest, MisshapenPostHookResultCannotCorruptABuiltInNode) {
  const Tensor y = mm(random_leaf({4, 4}), random_leaf({4, 4})).clone();
  y.grad_fn()->add_post_hook([](const variable_list&, const variable_list&) {
    return variable_list{constant({{1, 2}})};
  });
  EXPECT_ERROR(y.sum().backward(), "[1, 2]", "[4, 4]");
}

TEST_F(NodeTest, SparseGradientIsAcceptedForADenseInputAndTheReverse) {
  const Tensor dense = leaf({{1}, {2}});
  send(dense * 3, sparse_rows(2, {1}, {{5}}));
  EXPECT_THAT(dense.grad(), Holds({{0}, {15}}));
  const Tensor sparse = sparse_rows(2, {1}, {{5}}).requires_grad_();
  send(sparse, constant({{1}, {2}}));
  EXPECT_THAT(sparse.grad(), Holds({{1}, {2}}));
}

TEST_F(NodeTest, GradientOnAnotherDeviceIsAnErrorUnlessItIsAScalar) {
  if (device().is_cpu()) GTEST_SKIP() << "needs a device besides the CPU";
  EXPECT_ERROR(send(leaf({1}), ones({1})), "Probe", "cpu", device().str());
  const Tensor scalar = leaf(1);
  send(scalar, full({}, 3.0));
  EXPECT_EQ(scalar.grad().device(), scalar.device());
  EXPECT_THAT(scalar.grad(), Holds(3));
}

TEST_F(NodeTest, AnomalyModeNamesTheNodeThatReturnedANan) {
  const Tensor w = leaf({0, 1});
  const auto pass = [&] { (w.sqrt() * 0).sum().backward(); };
  {
    const autograd::DetectAnomalyGuard outer;
    { const autograd::DetectAnomalyGuard inner; }
    EXPECT_ERROR(pass(), "SqrtBackward0", "NaN");
    EXPECT_ERROR(send(leaf({{1}}), sparse_rows(1, {0}, {{NAN}})), "Probe", "NaN");
    EXPECT_THAT(grad_of(w.sqrt().sum(), w), Holds({INFINITY, 0.5}));
  }
  const autograd::DetectAnomalyGuard lenient(/*check_nan=*/false);
  pass();
  EXPECT_THAT(w.grad(), Holds({NAN, 0}));
}

}  // namespace
}  // namespace accrue::test
