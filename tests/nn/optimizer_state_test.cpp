// Optimizer::state(), and optimizers of the user's own.
#include <accrue/serialize.h>

#include <cmath>
#include <sstream>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using optim::AdamParamState;

class OptimizerState : public DeviceTest {
 protected:
  /// With these options, a constant gradient moves a parameter by 1 in each step.
  static optim::Adam adam_of(std::vector<Tensor> parameters) {
    return optim::Adam(std::move(parameters), optim::AdamOptions(1).betas({0.5, 0.5}).eps(0));
  }

  static void step(optim::Optimizer& optimizer, double gradient) {
    for (const Tensor& each : optimizer.param_groups()[0].params()) {
      each.mutable_grad() = full_like(each, gradient);
    }
    optimizer.step();
  }

  template <class State = AdamParamState>
  static State& entry(optim::Optimizer& optimizer, const Tensor& parameter) {
    return static_cast<State&>(*optimizer.state().at(parameter.unsafeGetTensorImpl()));
  }
};

TEST_F(OptimizerState, EntriesAreTheStateItself) {
  const Tensor w = leaf({0}, kBFloat16);
  optim::Adam adam = adam_of({w});
  EXPECT_TRUE(adam.state().empty());
  step(adam, 4);
  AdamParamState& state = entry(adam, w);
  const Tensor mean = state.exp_avg();
  EXPECT_EQ(mean.dtype(), kFloat32);
  EXPECT_THAT(mean, IsAll(2));
  EXPECT_THAT(state.exp_avg_sq(), IsAll(8));

  mean.fill_(-4);
  const std::int64_t version = mean._version();
  step(adam, 4);
  EXPECT_EQ(state.step(), 2);
  EXPECT_THAT(mean, IsAll(0));
  EXPECT_GT(mean._version(), version);
  EXPECT_THAT(w, IsAll(-1));
}

TEST_F(OptimizerState, AnErasedOrNullEntryStartsAfresh) {
  const Tensor erased = leaf({0});
  const Tensor null = leaf({0});
  optim::Adam adam = adam_of({erased, null});
  step(adam, 100);
  adam.state().erase(erased.unsafeGetTensorImpl());
  adam.state()[null.unsafeGetTensorImpl()] = nullptr;
  step(adam, -1);
  EXPECT_THAT(erased, IsAll(0, 1e-6));
  EXPECT_THAT(null, IsAll(0, 1e-6));
}

TEST_F(OptimizerState, AParameterAndItsMomentsMayBeReplacedAndTheOldOnesAreFreed) {
  const Tensor old = leaf({0, 10});
  optim::Adam adam = adam_of({old});
  step(adam, 4);
  auto state = std::make_unique<AdamParamState>(entry(adam, old));
  // One row is added, with no past. The moments come in another type, and in layouts of their own.
  state->exp_avg(constant({{2, 7}, {2, 7}, {0, 7}}).select(1, 0));
  state->exp_avg_sq(tensor({8, 8, 0}, kFloat64));
  const Tensor grown = cat({old.detach(), constant({20})}).requires_grad_();
  adam.state().erase(old.unsafeGetTensorImpl());
  adam.state()[grown.unsafeGetTensorImpl()] = std::move(state);
  adam.param_groups()[0].params()[0] = grown;
  step(adam, 4);
  EXPECT_THAT(grown, Holds({-2, 8, 20 - std::sqrt(2.0 / 3)}, 1e-6));
  EXPECT_EQ(old.use_count(), 1);
}

TEST_F(OptimizerState, ANewParameterNeverGetsTheEntryOfAFreedOne) {
  optim::Adam adam = adam_of({leaf({0})});
  for (int i = 0; i < 8; ++i) {
    step(adam, 1);
    std::vector<Tensor>& listed = adam.param_groups()[0].params();
    EXPECT_EQ(entry(adam, listed[0]).step(), 1);
    listed.clear();
    adam.step();
    listed.push_back(leaf({0}));
  }
}

TEST_F(OptimizerState, AGivenVelocityCountsAsBegunAndOneFromAFailedStepDoesNot) {
  const Tensor given = leaf({0});
  const Tensor fresh = leaf({0});
  const Tensor bad = leaf({0});
  optim::SGD sgd({given, fresh, bad}, optim::SGDOptions(1).momentum(0.5).dampening(0.75));
  sgd.state()[given.unsafeGetTensorImpl()] =
      optim::SGDParamState().momentum_buffer(constant({6})).clone();
  (given + fresh).backward();
  bad.mutable_grad() = constant({1, 2});
  EXPECT_ERROR(sgd.step(), "SGD", "[2]");
  step(sgd, 4);
  EXPECT_THAT(given, IsAll(-3 - 1));
  EXPECT_THAT(fresh, IsAll(-4));
}

TEST_F(OptimizerState, ABadEntryStopsTheStepBeforeAnyWrite) {
  const Tensor good = leaf({0});
  const Tensor w = leaf({0, 0}).set_label("means");
  optim::Adam adam = adam_of({good, w});
  const auto step_with = [&](const optim::OptimizerParamState& state) {
    adam.state()[w.unsafeGetTensorImpl()] = state.clone();
    step(adam, 1);
  };
  const Tensor twice = zeros_like(w);
  EXPECT_ERROR(step_with(optim::SGDParamState()), "Adam", "SGDParamState", "AdamParamState");
  EXPECT_ERROR(step_with(AdamParamState().exp_avg(constant({1}))), "Adam", "means", "[1]", "[2]");
  EXPECT_ERROR(step_with(AdamParamState().exp_avg(indices({1, 2}))), "means", "int64");
  EXPECT_ERROR(step_with(AdamParamState().step(-1)), "means", "-1");
  EXPECT_ERROR(step_with(AdamParamState().step(3)), "means", "3", "undefined");
  EXPECT_ERROR(step_with(AdamParamState().exp_avg(twice).exp_avg_sq(twice)), "means", "twice");
  EXPECT_THAT(good, IsAll(0));

  step_with(AdamParamState().exp_avg(constant(0).expand({2})));
  EXPECT_THAT(w, IsAll(-1, 1e-6));
}

TEST_F(OptimizerState, OptionsAndEntriesCompareByValue) {
  EXPECT_TRUE(optim::RMSpropOptions(0.01) == optim::RMSpropOptions());
  EXPECT_FALSE(optim::RMSpropOptions().centered(true) == optim::RMSpropOptions());
  EXPECT_FALSE(optim::LBFGSOptions().max_eval(3) == optim::LBFGSOptions());
  const auto holding = [](const Tensor& mean) { return AdamParamState().exp_avg(mean); };
  EXPECT_TRUE(holding(constant({1})) == holding(constant({1})));
  for (const Tensor& other : {constant({2}), constant({1, 1}), Tensor()}) {
    EXPECT_FALSE(holding(constant({1})) == holding(other));
  }
}

TEST_F(OptimizerState, TheOldInterfaceAddsToTheFirstGroupAndWarns) {
  const Warnings warnings;
  const Tensor added = leaf({0});
  optim::SGD sgd({leaf({0})}, 1);
  sgd.add_param_group(std::vector{leaf({0})});
  sgd.add_parameters({added});
  EXPECT_THAT(warnings.messages(), ::testing::ElementsAre(::testing::HasSubstr("param_groups()")));
  EXPECT_ERROR(sgd.add_parameters({added * 2}), "leaf");
  EXPECT_EQ(sgd.size(), 3);
  EXPECT_EQ(sgd.parameters().size(), 2);
  step(sgd, 1);
  EXPECT_THAT(added, IsAll(-1));
}

struct SignOptions : optim::OptimizerCloneableOptions<SignOptions> {
  ACCRUE_SETTING(double, stride, 1);

  void serialize(serialize::OutputArchive& archive) const override { archive("stride", stride()); }
  void serialize(serialize::InputArchive& archive) override {
    detail::SavedValue value;
    archive("stride", value);
    stride(value.toDouble());
  }
};

struct SignState : optim::OptimizerCloneableParamState<SignState> {
  void serialize(serialize::OutputArchive& archive) const override { archive("total", total); }
  void serialize(serialize::InputArchive& archive) override { archive("total", total); }

  Tensor total;
};

/// Moves each parameter against the sign of the sum of all its gradients.
struct SignDescent : optim::Optimizer {
  SignDescent(std::vector<Tensor> listed, double stride)
      : Optimizer(std::move(listed), SignOptions().stride(stride).clone()) {}

  Tensor step(LossClosure /*closure*/) override {
    const NoGradGuard no_grad;
    for (const Tensor& each : param_groups_[0].params()) {
      auto& own = state_[each.unsafeGetTensorImpl()];
      if (!own) own = std::make_unique<SignState>();
      Tensor& total = static_cast<SignState&>(*own).total;
      total = total.defined() ? total + each.grad() : each.grad().clone();
      each.sub_(total.sign(), static_cast<SignOptions&>(param_groups_[0].options()).stride());
    }
    return {};
  }
  void save(serialize::OutputArchive& archive) const override {
    optim::serialize<SignState, SignOptions>(archive, *this);
  }
  void load(serialize::InputArchive& archive) override {
    optim::serialize<SignState, SignOptions>(archive, *this);
  }
};

TEST_F(OptimizerState, AnOptimizerOfTheUsersStepsSavesAndLoads) {
  const Tensor w = leaf({0});
  SignDescent first({w}, 2);
  step(first, 5);
  std::stringstream stream;
  save(first, stream);
  SignDescent second({w}, 100);
  load(second, stream);
  step(second, -1);
  EXPECT_THAT(w, IsAll(-4));

  EXPECT_ERROR(second.defaults().get_lr(), "get_lr", "SignOptions", "override");
  serialize::OutputArchive archive;
  EXPECT_ERROR(second.Optimizer::save(archive), "Optimizer::save", "SignDescent", "override");
  EXPECT_ERROR(optim::OptimizerParamState().serialize(archive), "serialize", "override");
}

}  // namespace
}  // namespace accrue::test
