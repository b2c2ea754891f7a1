// Optimizers: their maths, groups, state and errors.
#include <cmath>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using optim::AdamOptions;
using optim::AdamWOptions;
using optim::OptimizerParamGroup;
using optim::SGDOptions;

class Optimizer : public DeviceTest {
 protected:
  static void step(optim::Optimizer& optimizer, const Tensor& parameter, double gradient) {
    optimizer.zero_grad();
    parameter.mutable_grad() = full_like(parameter, gradient, parameter.grad_dtype());
    optimizer.step();
  }

  /// Where a parameter that starts at 1 is after steps with these gradients.
  template <class Kind, class Options>
  static double after(const Options& settings, std::initializer_list<double> gradients) {
    const Tensor w = leaf(1, kFloat64);
    Kind optimizer({w}, settings);
    for (const double gradient : gradients) step(optimizer, w, gradient);
    return w.item<double>();
  }
};

TEST_F(Optimizer, SgdFollowsItsFormula) {
  using optim::SGD;
  EXPECT_EQ(after<SGD>(SGDOptions(0.5), {1, 2}), -0.5);
  EXPECT_EQ(after<SGD>(SGDOptions(0.5).weight_decay(0.5), {1, 2}), -0.8125);
  EXPECT_EQ(after<SGD>(SGDOptions(1).momentum(0.5), {1, 2}), 1 - 1 - 2.5);
  EXPECT_EQ(after<SGD>(SGDOptions(1).momentum(0.5).dampening(0.75), {1, 2}), 1 - 1 - 1);
  EXPECT_EQ(after<SGD>(SGDOptions(1).momentum(0.5).nesterov(true), {1, 2}), 1 - 1.5 - 3.25);
}

TEST_F(Optimizer, AdamFollowsItsFormula) {
  // Gradients 4 then 1 give corrected moments of 4 and 16, then 2 and 6.
  const auto settings = [](auto plain) { return plain.lr(0.5).betas({0.5, 0.5}).eps(1); };
  const double second = 1 / (std::sqrt(6) + 1);
  EXPECT_NEAR(after<optim::Adam>(settings(AdamOptions()), {4, 1}), 0.6 - second, 1e-12);
  EXPECT_NEAR(after<optim::Adam>(settings(AdamOptions()).amsgrad(true), {4, 1}),
              0.6 - 1 / (std::sqrt(8 / 0.75) + 1), 1e-12);
  EXPECT_NEAR(after<optim::Adam>(settings(AdamOptions()).weight_decay(1), {3, 0.4}), 0.6 - second,
              1e-12);
  EXPECT_NEAR(after<optim::AdamW>(settings(AdamWOptions()).weight_decay(1), {4, 1}), 0.05 - second,
              1e-12);
}

TEST_F(Optimizer, SkippedParametersKeepTheirOwnStepCounts) {
  const Tensor early = leaf(0);
  const Tensor late = leaf(0);
  const Tensor never = leaf(1);
  // With the right count, a constant gradient moves Adam by lr in each step.
  optim::AdamW adam({late, never, early}, AdamWOptions(1).weight_decay(0));
  optim::SGD sgd({late, early}, SGDOptions(1).momentum(0.5).dampening(0.5));
  for (optim::Optimizer* optimizer : std::initializer_list<optim::Optimizer*>{&adam, &sgd}) {
    step(*optimizer, early, 1);
    late.mutable_grad() = ones_like(late);
    optimizer->step();
  }
  EXPECT_THAT(early, IsAll(-4, 1e-5));
  EXPECT_THAT(late, IsAll(-2, 1e-5));
  EXPECT_THAT(never, IsAll(1));
  EXPECT_EQ(never._version(), leaf(1)._version());
}

TEST_F(Optimizer, GroupsHaveTheirOwnChangeableOptions) {
  const std::vector<Tensor> w = {leaf(0), leaf(0, kFloat64), leaf(0, kBFloat16)};
  optim::SGD sgd(
      {OptimizerParamGroup({w[0]}), OptimizerParamGroup({w[1]}, std::make_unique<SGDOptions>(2))},
      1);
  sgd.add_param_group(OptimizerParamGroup({w[2]}));
  for (const Tensor& each : w) each.backward();
  sgd.step();
  EXPECT_EQ(sgd.param_groups()[1].options().get_lr(), 2);
  sgd.param_groups()[0].options().set_lr(10);
  static_cast<SGDOptions&>(sgd.param_groups()[2].options()).lr(30);
  sgd.step();
  EXPECT_THAT(w[0], IsAll(-11));
  EXPECT_THAT(w[1], IsAll(-4));
  EXPECT_THAT(w[2], IsAll(-31));
  EXPECT_EQ(sgd.defaults().get_lr(), 1);
}

TEST_F(Optimizer, ClosureRunsFirstWithGradModeOn) {
  const Tensor w = leaf(3);
  optim::SGD sgd({w}, 0.25);
  const NoGradGuard no_grad;
  const Tensor loss = sgd.step([&] {
    Tensor square = w * w;
    square.backward();
    return square;
  });
  EXPECT_THAT(loss, IsAll(9));
  EXPECT_THAT(w, IsAll(1.5));
}

TEST_F(Optimizer, TiedWeightIsClippedAndSteppedOnce) {
  const Tensor w = leaf({{2, 0}, {0, 2}});
  for (int i = 0; i < 2; ++i) constant({{1, 2}}).mm(w).mm(w).sum().backward();
  EXPECT_NEAR(nn::utils::clip_grad_norm_({w, w}, std::sqrt(10)), std::sqrt(640), 1e-5);
  EXPECT_THAT(w.grad(), Holds({{1, 1}, {2, 2}}, 1e-6));
  optim::SGD({w, w}, 1).step();
  EXPECT_THAT(w, Holds({{1, -1}, {-2, 0}}, 1e-6));
}

TEST_F(Optimizer, DistinctParametersOverOneMemoryAreEachStepped) {
  const Tensor memory = zeros({100001}, options());
  const Tensor front = memory.slice(0, 0, -1).detach().requires_grad_();
  const Tensor back = memory.slice(0, 1).detach().requires_grad_();
  (front.sum() + back.sum()).backward();
  optim::SGD({front, back}, 1).step();
  EXPECT_THAT(memory.slice(0, 1, -1), IsAll(-2));
  EXPECT_THAT(memory[0], IsAll(-1));
}

TEST_F(Optimizer, SparseAndDenseGradientsGiveTheSameSgdSteps) {
  for (const SGDOptions& settings :
       {SGDOptions(0.5), SGDOptions(0.5).momentum(0.5), SGDOptions(0.5).weight_decay(0.5)}) {
    const Tensor dense = random_leaf({4, 2});
    const Tensor sparse = dense.detach().clone().requires_grad_();
    optim::SGD sgd({sparse, dense}, settings);
    for (const Tensor& rows : {indices({3, 1, 3}), indices({0})}) {
      sgd.zero_grad(false);
      (embedding(dense, rows) * embedding(sparse, rows, -1, false, true)).sum().backward();
      ASSERT_TRUE(sparse.grad().is_sparse());
      sgd.step();
    }
    EXPECT_THAT(sparse, IsCloseTo(dense));
  }
}

TEST_F(Optimizer, AStepInvalidatesGraphsThatSavedTheParameter) {
  const Tensor w = leaf({1, 2});
  const Tensor loss = (w * w).sum();
  optim::Adam adam({w});
  step(adam, w, 1);
  EXPECT_ERROR(loss.backward(), "in place");
}

TEST_F(Optimizer, StateOfHalfParametersDoesNotUnderflow) {
  const Tensor w = leaf({0}, kFloat16).set_grad_dtype(kFloat32);
  optim::Adam adam({w}, AdamOptions(1).eps(0));
  for (int i = 0; i < 3; ++i) step(adam, w, 1e-9);
  EXPECT_THAT(w, Holds({-3}, 1e-3));
}

TEST_F(Optimizer, StateFollowsAConvertedParameter) {
  const Tensor w = leaf({0});
  optim::SGD sgd({w}, SGDOptions(1).momentum(0.5));
  step(sgd, w, 1);
  w.set_data(w.detach().to(kFloat64));
  step(sgd, w, 1e-10);
  EXPECT_THAT(w, IsAll(-1.5 - 1e-10, 1e-14));
  w.set_data(zeros({2}, options()));
  EXPECT_ERROR(step(sgd, w, 1), "SGD", "[1]", "[2]");
}

TEST_F(Optimizer, ZeroGradWritesZerosAndDropsHistory) {
  const Tensor w = leaf({INFINITY, 1.0F});
  optim::SGD sgd({w}, 1);
  (w * w).sum().backward({}, true, true);
  ASSERT_TRUE(w.grad().requires_grad());
  const void* memory = w.grad().data_ptr();
  sgd.zero_grad(false);
  EXPECT_THAT(w.grad(), IsAll(0));
  EXPECT_FALSE(w.grad().requires_grad());
  EXPECT_EQ(w.grad().data_ptr(), memory);
}

TEST_F(Optimizer, TrainingKeepsAGradientInItsBuffer) {
  const Tensor columns = zeros({2, 2}, options());
  const Tensor a = leaf({0, 0}, kBFloat16).set_grad_buffer(columns.select(1, 0));
  const Tensor b = leaf({0, 0}, kBFloat16).set_grad_buffer(columns.select(1, 1));
  optim::SGD sgd({a, b}, 1);
  for (const bool set_to_none : {true, false, true}) {
    sgd.zero_grad(set_to_none);
    (a - b).sum().mul(4).backward();
    nn::utils::clip_grad_norm_({a, b}, 2);
    sgd.step();
    EXPECT_THAT(columns, Holds({{1, -1}, {1, -1}}, 1e-6));
  }
  EXPECT_THAT(a, IsAll(-3));
  EXPECT_THAT(b, IsAll(3));
}

TEST_F(Optimizer, ABadGradientStopsTheStepBeforeAnyWrite) {
  const Tensor good = leaf({1});
  const Tensor bad = leaf({{1}, {2}}).set_label("table");
  optim::Adam adam({OptimizerParamGroup({good}), OptimizerParamGroup({bad})}, 0.5);
  good.backward();
  embedding(bad, indices({1}), -1, false, true).backward();
  EXPECT_ERROR(adam.step(), "Adam", "table", "sparse");
  bad.mutable_grad() = constant({1, 2, 3});
  EXPECT_ERROR(adam.step(), "Adam", "table", "[3]");
  bad.mutable_grad().reset();
  adam.param_groups()[1].options().set_lr(NAN);
  EXPECT_ERROR(adam.step(), "Adam", "lr", "nan");
  EXPECT_THAT(good, IsAll(1));

  adam.param_groups()[1].options().set_lr(1);
  adam.step();
  EXPECT_THAT(good, IsAll(0.5, 1e-6));
}

TEST_F(Optimizer, BadOptionsAndParametersAreErrors) {
  const Tensor w = leaf({1});
  EXPECT_ERROR(optim::SGD({w}, -1), "SGD", "lr", "-1");
  EXPECT_ERROR(optim::SGD({w}, SGDOptions(1).momentum(-1)), "momentum");
  EXPECT_ERROR(optim::SGD({w}, SGDOptions(1).nesterov(true)), "nesterov");
  EXPECT_ERROR(optim::Adam({w}, AdamOptions().betas({0.9, 1})), "Adam", "betas");
  EXPECT_ERROR(optim::AdamW({w}, AdamWOptions().eps(-1)), "AdamW", "eps");
  EXPECT_ERROR(optim::SGD({w * 2}, 1), "leaf");
  EXPECT_ERROR(optim::SGD({Tensor()}, 1), "undefined");

  optim::Adam adam({w});
  const OptimizerParamGroup* const first = adam.param_groups().data();
  EXPECT_ERROR(adam.add_param_group(OptimizerParamGroup({w})), "group 0", "group 1");
  EXPECT_ERROR(adam.add_param_group({{leaf(1)}, std::make_unique<SGDOptions>(1)}), "SGDOptions",
               "AdamOptions");
  EXPECT_EQ(adam.param_groups().size(), 1);
  EXPECT_EQ(adam.param_groups().data(), first) << "references to the groups must stay valid";
}

TEST_F(Optimizer, AddingAGroupDoesNotReadTheOthersAgain) {
  std::vector<Tensor> w = {leaf(0)};
  optim::SGD sgd(w, 1);
  // A bad rate is found by whatever reads the first group.
  sgd.param_groups()[0].options().set_lr(-1);
  for (int i = 1; i < 5; ++i) sgd.add_param_group(OptimizerParamGroup({w.emplace_back(leaf(0))}));
  EXPECT_ERROR(sgd.step(), "lr", "-1");
  sgd.param_groups()[0].options().set_lr(1);

  EXPECT_ERROR(sgd.add_param_group(OptimizerParamGroup({w[3]})), "group 3", "group 5");
  sgd.param_groups()[3].params().clear();
  sgd.add_param_group(OptimizerParamGroup({w[3]}));
  for (const Tensor& each : w) each.backward();
  sgd.step();
  for (const Tensor& each : w) EXPECT_THAT(each, IsAll(-1));
}

TEST_F(Optimizer, ManyColumnsOfOneTensorAreClippedAndSteppedWhereTheyAre) {
  constexpr int kColumns = 800;
  const Tensor weights = zeros({2, kColumns}, options());
  const Tensor gradients = ones({2, kColumns}, options());
  std::vector<Tensor> columns;
  for (int i = 0; i < kColumns; ++i) {
    columns.push_back(weights.select(1, i).detach().requires_grad_());
    columns.back().mutable_grad() = gradients.select(1, i);
  }
  EXPECT_NEAR(nn::utils::clip_grad_norm_(columns, 10), 40, 1e-5);
  optim::SGD(columns, 4).step();
  EXPECT_THAT(gradients, IsAll(0.25, 1e-6));
  EXPECT_THAT(weights, IsAll(-1, 1e-6));
}

}  // namespace
}  // namespace accrue::test
