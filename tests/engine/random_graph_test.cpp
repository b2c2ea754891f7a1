// Random programs against finite differences. ACCRUE_TEST_SEEDS sets how many are drawn.
#include "tests/support/random_graph.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using ScalarFunction = std::function<double(const variable_list&)>;

class RandomGraphTest : public DeviceTest {
 protected:
  /// Runs `check` on one in `stride` of the programs, and stops at the first that fails.
  static void for_each_graph(int stride, const std::function<void(const RandomGraph&)>& check) {
    const char* const wanted = std::getenv("ACCRUE_TEST_SEEDS");
    const int count = wanted ? std::stoi(wanted) : 600;
    ASSERT_GT(count, 0);
    for (int seed = 0; seed < count && !HasFailure(); seed += stride) {
      const RandomGraph graph(seed);
      const Warnings warnings;
      manual_seed(seed);
      EXPECT_NO_THROW(check(graph));
      EXPECT_EQ(warnings.messages(), Log{});
      EXPECT_FALSE(HasFailure()) << "seed " << seed << graph.describe();
    }
  }

  static variable_list leaves(variable_list inputs) {
    std::erase_if(inputs, [](const Tensor& input) { return !input.requires_grad(); });
    return inputs;
  }

  static Tensor dense(const Tensor& grad, const Tensor& leaf) {
    return !grad.defined() ? zeros_like(leaf) : grad.is_sparse() ? grad.to_dense() : grad;
  }

  static variable_list gradients(const Tensor& loss, const variable_list& wrt, bool recorded) {
    variable_list grads = autograd::grad({loss}, wrt, {}, {}, recorded, /*allow_unused=*/true);
    for (std::size_t i = 0; i < wrt.size(); ++i) grads[i] = dense(grads[i], wrt[i]);
    return grads;
  }

  /// Compares each gradient with the slope of `function` along a random direction, which any wrong
  /// element would change.
  static void expect_gradients(const RandomGraph& graph, const ScalarFunction& function,
                               const variable_list& grads) {
    for (std::size_t i = 0; i < grads.size(); ++i) {
      const Tensor direction = randn_like(grads[i]);
      const auto value_at = [&](double distance) {
        const variable_list inputs = graph.make_inputs(device());
        leaves(inputs)[i].detach().add_(direction, distance);
        return function(inputs);
      };
      const double slope = (grads[i] * direction).sum().item<double>();
      const double tolerance = 1e-6 * (1 + grads[i].norm().item<double>());
      // A step that crosses a kink of relu, or is too long for the curvature, gets a shorter one.
      double estimate = NAN;
      for (double step = 1e-5; step > 5e-8 && !(std::abs(estimate - slope) <= tolerance);
           step /= 10) {
        estimate = (value_at(step) - value_at(-step)) / (2 * step);
      }
      EXPECT_NEAR(slope, estimate, tolerance) << "leaf " << i;
    }
  }
};

TEST_F(RandomGraphTest, GradientsMatchFiniteDifferences) {
  for_each_graph(1, [](const RandomGraph& graph) {
    const auto loss_at = [&](const variable_list& inputs) {
      const NoGradGuard no_grad;
      return graph.run(inputs).item<double>();
    };
    const variable_list inputs = graph.make_inputs(device());
    expect_gradients(graph, loss_at, gradients(graph.run(inputs), leaves(inputs), false));
  });
}

TEST_F(RandomGraphTest, EveryWayOfAccumulatingGivesTheSameSums) {
  for_each_graph(1, [](const RandomGraph& graph) {
    const variable_list inputs = graph.make_inputs(device());
    const variable_list wrt = leaves(inputs);
    const variable_list expected = gradients(graph.run(inputs), wrt, false);
    for (const bool at_source : {true, false}) {
      const AtSource mode(at_source);
      const Tensor loss = graph.run(inputs);
      loss.backward(constant(1, kFloat64), /*retain_graph=*/true);
      for (const Tensor& only : wrt) autograd::backward({loss * 10}, {}, true, false, {only});
      (loss * 100).backward();
      for (std::size_t i = 0; i < wrt.size(); ++i) {
        EXPECT_THAT(dense(wrt[i].grad(), wrt[i]) / 111, IsCloseTo(expected[i], 1e-9))
            << "leaf " << i << ", at source " << at_source;
        wrt[i].mutable_grad().reset();
      }
    }
    for (const Tensor& each : wrt) EXPECT_FALSE(autograd::impl::try_get_grad_accumulator(each));
  });
}

TEST_F(RandomGraphTest, SecondDerivativesMatchFiniteDifferences) {
  for_each_graph(2, [](const RandomGraph& graph) {
    const variable_list inputs = graph.make_inputs(device());
    variable_list directions;
    for (const Tensor& each : leaves(inputs)) directions.push_back(randn_like(each));
    const auto slope_at = [&](const variable_list& point, bool recorded) {
      const variable_list grads = gradients(graph.run(point), leaves(point), recorded);
      Tensor slope = constant(0, kFloat64);
      for (std::size_t i = 0; i < grads.size(); ++i)
        slope = slope + (grads[i] * directions[i]).sum();
      return slope;
    };
    expect_gradients(
        graph, [&](const variable_list& point) { return slope_at(point, false).item<double>(); },
        gradients(slope_at(inputs, true), leaves(inputs), false));
  });
}

}  // namespace
}  // namespace accrue::test
