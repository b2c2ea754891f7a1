// RMSprop and Adagrad.
#include <cmath>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using optim::AdagradOptions;
using optim::RMSpropOptions;

class ComposedOptimizer : public DeviceTest {
 protected:
  /// Where a parameter that starts at 1 is after steps with these gradients.
  template <class Kind, class Options>
  static double after(const Options& settings, const std::vector<double>& gradients,
                      ScalarType type = kFloat64) {
    const Tensor w = leaf(1, type);
    Kind optimizer({w}, settings);
    for (const double gradient : gradients) {
      w.mutable_grad() = full_like(w, gradient);
      optimizer.step();
    }
    return w.item<double>();
  }
};

TEST_F(ComposedOptimizer, RmspropFollowsItsFormula) {
  using optim::RMSprop;
  // Gradients 4 then 2 give mean squares of 4 and 4, and means of 1 and 1.25.
  const auto plain = [] { return RMSpropOptions(0.5).alpha(0.75).eps(2); };
  EXPECT_EQ(after<RMSprop>(plain(), {4, 2}), 1 - 0.5 - 0.25);
  EXPECT_EQ(after<RMSprop>(plain().weight_decay(2), {2, 1}), 1 - 0.5 - 0.25);
  EXPECT_EQ(after<RMSprop>(plain().momentum(0.5), {4, 2}), 1 - 0.5 - 0.5);
  EXPECT_NEAR(after<RMSprop>(plain().centered(true), {4, 2}),
              1 - 2 / (std::sqrt(3) + 2) - 1 / (std::sqrt(4 - 1.25 * 1.25) + 2), 1e-12);
}

TEST_F(ComposedOptimizer, AdagradFollowsItsFormula) {
  using optim::Adagrad;
  const auto plain = [] { return AdagradOptions(0.5).eps(1); };
  EXPECT_NEAR(after<Adagrad>(plain(), {3, 4}), 1 - 1.5 / 4 - 2.0 / 6, 1e-12);
  EXPECT_NEAR(after<Adagrad>(plain().lr_decay(3), {3, 4}), 1 - 1.5 / 4 - 0.5 / 6, 1e-12);
  EXPECT_NEAR(after<Adagrad>(plain().initial_accumulator_value(9), {4}), 1 - 2.0 / 6, 1e-12);
  EXPECT_NEAR(after<Adagrad>(plain().weight_decay(2), {1}), 1 - 1.5 / 4, 1e-12);
}

TEST_F(ComposedOptimizer, SmallUpdatesOfHalfParametersAddUp) {
  // Each update is far below half a unit in the last place, and each square underflows float16.
  const std::vector<double> gradients(64, 1e-4);
  double roots = 0;
  for (int i = 1; i <= 64; ++i) roots += 1 / std::sqrt(i);
  for (const ScalarType type : {kFloat16, kBFloat16}) {
    const double unit = type == kFloat16 ? 0x1p-11 : 0x1p-8;
    EXPECT_EQ(after<optim::RMSprop>(RMSpropOptions(unit / 16).alpha(0).eps(0), gradients, type),
              1 - 4 * unit);
    EXPECT_EQ(after<optim::Adagrad>(AdagradOptions(3 * unit / roots).eps(0), gradients, type),
              1 - 3 * unit);
  }
}

TEST_F(ComposedOptimizer, SparseAndDenseGradientsGiveTheSameAdagradSteps) {
  for (const ScalarType type : {kFloat32, kBFloat16}) {
    const Tensor dense = random_leaf({4, 2}, type);
    const Tensor sparse = dense.detach().clone().requires_grad_();
    optim::Adagrad adagrad({sparse, dense}, AdagradOptions(0.5).lr_decay(0.5));
    for (const Tensor& rows : {indices({3, 1, 3}), indices({0, 3})}) {
      adagrad.zero_grad();
      (embedding(dense, rows) + embedding(sparse, rows, -1, false, true)).sum().backward();
      ASSERT_TRUE(sparse.grad().is_sparse());
      adagrad.step();
    }
    EXPECT_THAT(sparse, IsCloseTo(dense));
  }
}

TEST_F(ComposedOptimizer, StridedAndEmptyParametersAreSteppedWhereTheyAre) {
  const Tensor memory = zeros({2, 2}, options(kBFloat16));
  const Tensor left = memory.select(1, 0).detach().requires_grad_();
  const Tensor right = memory.select(1, 1).detach().requires_grad_();
  const Tensor none = random_leaf({0, 2});
  optim::RMSprop rmsprop({left, right, none}, RMSpropOptions(0.25).alpha(0).eps(0));
  (left.sum() - right.sum() + none.sum()).backward();
  for (int i = 0; i < 2; ++i) rmsprop.step();
  EXPECT_THAT(memory, Holds({{-0.5, 0.5}, {-0.5, 0.5}}));
}

TEST_F(ComposedOptimizer, AWindowGivesTheStepOfTheWholeBatch) {
  const Tensor x = randn({6, 3}, options());
  const Tensor whole = random_leaf({2, 3});
  const Tensor split = whole.detach().clone().requires_grad_();
  optim::RMSprop of_whole({whole}, RMSpropOptions(0.1).momentum(0.5));
  optim::RMSprop of_split({split}, RMSpropOptions(0.1).momentum(0.5));
  Accumulator accumulator({split}, {.steps = 2});
  for (int step = 0; step < 3; ++step) {
    of_whole.zero_grad();
    linear(x, whole).sin().mean().backward();
    of_whole.step();
    for (const Tensor& part : x.split({2, 4})) {
      const auto samples = static_cast<double>(part.size(0));
      if (accumulator.backward(linear(part, split).sin().mean(), samples)) of_split.step();
    }
  }
  EXPECT_THAT(split, IsCloseTo(whole, 1e-4));

  accumulator.backward(split.sum());
  of_split.step();
  EXPECT_ERROR(accumulator.backward(split.sum()), "was changed after 1");
}

TEST_F(ComposedOptimizer, BadInputStopsTheStepBeforeAnyWrite) {
  const Tensor good = leaf({1});
  const Tensor table = leaf({{1}, {2}}).set_label("table");
  EXPECT_ERROR(optim::RMSprop({good}, RMSpropOptions().alpha(-1)), "RMSprop", "alpha", "-1");
  EXPECT_ERROR(optim::Adagrad({good}, AdagradOptions().lr_decay(NAN)), "Adagrad", "lr_decay");
  good.backward();
  embedding(table, indices({1}), -1, false, true).backward();
  EXPECT_ERROR(optim::RMSprop({good, table}).step(), "RMSprop", "table", "sparse");
  EXPECT_ERROR(optim::Adagrad({good, table}, AdagradOptions().weight_decay(1)).step(), "Adagrad",
               "table", "sparse", "weight decay");
  EXPECT_THAT(good, IsAll(1));
}

}  // namespace
}  // namespace accrue::test
