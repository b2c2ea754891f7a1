// L-BFGS and its line search.
#include <cmath>
#include <stdexcept>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using optim::LBFGS;
using optim::LBFGSOptions;

class Lbfgs : public DeviceTest {
 protected:
  static LBFGSOptions searching() { return LBFGSOptions().line_search_fn("strong_wolfe"); }

  Tensor step(LBFGS& optimizer, const std::function<Tensor()>& loss_of) {
    return optimizer.step([&] {
      ++calls_;
      optimizer.zero_grad();
      Tensor loss = loss_of();
      loss.backward();
      return loss;
    });
  }

  int calls_ = 0;
};

TEST_F(Lbfgs, TakesAGradientStepAndThenASecantStep) {
  const Tensor w = leaf({2}, kFloat64);
  LBFGS optimizer({w}, LBFGSOptions().max_iter(1));
  const auto quartic = [&] { return w.pow(4).sum(); };
  EXPECT_THAT(step(optimizer, quartic), IsAll(16));
  EXPECT_THAT(w, IsAll(1, 1e-14));
  step(optimizer, quartic);
  EXPECT_THAT(w, IsAll(1 - 4.0 / (32 - 4), 1e-14));
  EXPECT_EQ(calls_, 2);
}

TEST_F(Lbfgs, FindsTheBottomOfRosenbrocksValley) {
  const Tensor x = leaf(-1.2, kFloat64);
  const Tensor y = leaf({{1}}, kFloat64);
  const Tensor unused = leaf({5});
  LBFGS optimizer({x, unused, y, x}, searching().max_iter(60).history_size(4));
  step(optimizer, [&] { return (1 - x).pow(2) + 100 * (y - x * x).pow(2); });
  EXPECT_THAT(x, IsAll(1, 1e-4));
  EXPECT_THAT(y, IsAll(1, 1e-4));
  EXPECT_THAT(unused, IsAll(5));
  const auto& state =
      static_cast<optim::LBFGSParamState&>(*optimizer.state().at(x.unsafeGetTensorImpl()));
  EXPECT_EQ(state.func_evals(), calls_);
  EXPECT_EQ(state.old_dirs().size(), 4);
}

TEST_F(Lbfgs, TheLineSearchMeetsTheStrongWolfeConditions) {
  const auto loss = [](double w) { return std::sin(3 * w) + w * w; };
  const auto slope = [](double w) { return 3 * std::cos(3 * w) + 2 * w; };
  for (const double rate : {1e-3, 0.3, 2.0, 50.0}) {
    const Tensor w = leaf(2, kFloat64);
    LBFGS optimizer({w}, searching().lr(rate).max_iter(1));
    step(optimizer, [&] { return (w * 3).sin() + w * w; });
    const auto found = w.item<double>();
    EXPECT_LE(loss(found), loss(2) + 1e-4 * (found - 2) * slope(2)) << rate;
    EXPECT_LE(std::abs(slope(found)), 0.9 * std::abs(slope(2))) << rate;
  }
}

TEST_F(Lbfgs, SmallMovesOfAHalfParameterAddUp) {
  const Tensor w = leaf({1}, kBFloat16);
  LBFGS optimizer({w}, LBFGSOptions(0x1p-12).max_iter(1));
  for (int i = 0; i < 16; ++i) step(optimizer, [&] { return w.sum(); });
  EXPECT_THAT(w, IsAll(1 - 0x1p-8));
}

TEST_F(Lbfgs, TheClosureMayRunAWindowWithSparseGradients) {
  const Tensor table = leaf({{0}, {0}, {7}});
  Accumulator accumulator({table}, {.steps = 2});
  LBFGS optimizer({table}, searching());
  optimizer.step([&] {
    for (const int row : {0, 1}) {
      accumulator.backward(
          (embedding(table, indices({row}), -1, false, true) - row - 1).pow(2).sum(), row + 1);
    }
    return tensor(accumulator.mean_loss().value());
  });
  EXPECT_THAT(table, Holds({{1}, {2}, {7}}, 1e-4));
}

TEST_F(Lbfgs, AThrowInTheLineSearchLeavesTheLastAcceptedPoint) {
  const Tensor w = leaf({3, 4});
  LBFGS optimizer({w}, searching());
  const auto loss = [&] {
    if (calls_ == 2) throw std::range_error("no more data");
    return w.pow(2).sum();
  };
  EXPECT_THROW(step(optimizer, loss), std::range_error);
  EXPECT_THAT(w, Holds({3, 4}));
  step(optimizer, loss);
  EXPECT_THAT(w, IsAll(0, 1e-5));
}

TEST_F(Lbfgs, BadInputIsAnError) {
  const Tensor w = leaf({1, 2});
  EXPECT_ERROR(LBFGSOptions().line_search_fn("armijo"), "armijo", "strong_wolfe");
  EXPECT_ERROR(LBFGS({w}, LBFGSOptions().history_size(0)), "LBFGS", "history_size", "0");
  EXPECT_ERROR(LBFGS({std::vector{w}, std::vector{leaf(1)}}, 1.0), "LBFGS", "2 parameter groups");
  EXPECT_ERROR(LBFGS(std::vector<Tensor>()).step([&] { return w.sum(); }), "no parameters");
  LBFGS optimizer({w}, LBFGSOptions().max_iter(1));
  EXPECT_ERROR(optimizer.step(nullptr), "LBFGS", "closure");
  EXPECT_ERROR(optimizer.step([&] { return w * 2; }), "LBFGS", "[2]", "one element");
  EXPECT_THAT(w, Holds({1, 2}));

  const auto loss = [&] { return w.sum(); };
  step(optimizer, loss);
  optimizer.param_groups()[0].params().push_back(leaf(1));
  EXPECT_ERROR(step(optimizer, loss), "LBFGS", "[2]", "[3]", "Clear state()");
  optimizer.state().clear();
  step(optimizer, loss);
  EXPECT_THAT(w, Holds({0, 1}));
  if (device().is_cpu()) return;
  LBFGS mixed({w, ones({1}, requires_grad())});
  EXPECT_ERROR(step(mixed, loss), "LBFGS", "cpu", "one device");
}

}  // namespace
}  // namespace accrue::test
