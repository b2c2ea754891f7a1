// Deep copies of modules.
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

struct TowerImpl : nn::Cloneable<TowerImpl> {
  TowerImpl() { TowerImpl::reset(); }
  void reset() override {
    body =
        register_module("body", nn::Sequential({{"in", nn::Linear(2, 3)}, {"act", nn::PReLU()}}));
    heads = register_module("heads", nn::ModuleList(nn::Linear(3, 1), nn::Dropout(0.5)));
    extras =
        register_module("extras", nn::ModuleDict(nn::ModuleDictImpl::Items{
                                      {"norm", nn::LayerNorm(nn::LayerNormOptions({3})).ptr()}}));
    gain = register_parameter("gain", randn({1}));
    steps = register_buffer("steps", zeros({}, kInt64));
  }
  Tensor forward(const Tensor& x) const {
    return heads->at<nn::LinearImpl>(0).forward(
               extras->at<nn::LayerNormImpl>("norm").forward(body(x))) *
           gain;
  }

  nn::Sequential body{nullptr};
  nn::ModuleList heads{nullptr};
  nn::ModuleDict extras{nullptr};
  Tensor gain;
  Tensor steps;
  int note = 0;
};
TORCH_MODULE(Tower);

using Clone = DeviceTest;

TEST_F(Clone, HasTheSameValuesInTensorsOfItsOwn) {
  const Tower tower;
  tower->to(device(), kFloat64);
  tower->steps.fill_(7);
  tower->note = 3;
  tower->eval();
  const Tower copy = std::dynamic_pointer_cast<TowerImpl>(tower->clone());
  const Tensor x = constant({1, -2}, kFloat64);
  EXPECT_THAT(copy(x), IsCloseTo(tower(x), 0));
  EXPECT_EQ(copy->named_parameters().keys(), tower->named_parameters().keys());
  EXPECT_THAT(copy->steps, Holds(7));
  EXPECT_EQ(copy->note, 3);
  for (const auto& each : copy->modules()) EXPECT_FALSE(each->is_training()) << each->name();

  copy(x).backward();
  for (const auto& each : copy->named_parameters()) {
    const Tensor original = tower->named_parameters()[each.key()];
    EXPECT_TRUE(each->grad().defined()) << each.key();
    EXPECT_FALSE(original.grad().defined() || original.is_alias_of(*each)) << each.key();
    EXPECT_EQ(each->label(), each.key());
  }
}

TEST_F(Clone, GoesToTheGivenDeviceAndTakesNoRandomNumbers) {
  const Tower tower;
  manual_seed(1);
  const Tensor expected = rand({4});
  manual_seed(1);
  for (const Tensor& each : tower->clone(device())->parameters()) {
    EXPECT_EQ(each.device().type(), device().type());
  }
  EXPECT_THAT(rand({4}), IsCloseTo(expected, 0));
  EXPECT_TRUE(tower->gain.is_cpu());
}

TEST_F(Clone, SharesNoTensorThatCameWithTheOptions) {
  const nn::Embedding table = nn::Embedding::from_pretrained(constant({{1, 2}}));
  const Tensor rows = table->clone()->parameters().at(0);
  EXPECT_FALSE(rows.is_alias_of(table->weight) || rows.requires_grad());
  EXPECT_THAT(rows, Holds({{1, 2}}));

  const nn::BCELoss loss(nn::BCELossOptions().weight(constant({2})));
  const nn::BCELoss other = std::dynamic_pointer_cast<nn::BCELossImpl>(loss->clone());
  loss->weight.zero_();
  EXPECT_THAT(other(constant({0}), constant({1})), Holds(200));
}

TEST_F(Clone, NamesWhatItCannotCopy) {
  struct Plain : nn::Module {};
  EXPECT_ERROR(nn::ModuleList(Plain())->clone(), "Module::clone", "Plain", "Cloneable");

  struct Adapted : nn::LinearImpl {
    using LinearImpl::LinearImpl;
  };
  EXPECT_ERROR(Adapted(1, 1).clone(), "Adapted", "no clone() of its own");

  struct Forgetful : nn::Cloneable<Forgetful> {
    Forgetful() { register_parameter("w", ones({1})); }
    void reset() override {}
  };
  EXPECT_ERROR(Forgetful().clone(), "has 1 parameters", "registered 0");

  struct Sharing : nn::Cloneable<Sharing> {
    Sharing() { Sharing::reset(); }
    void reset() override { register_parameter("w", weight); }
    Tensor weight = ones({1});
  };
  EXPECT_ERROR(Sharing().clone(), "the original's own tensor", "\"w\"");
}

/// Has `build` make its parts.
struct Custom : nn::Cloneable<Custom> {
  explicit Custom(void (*parts)(Custom&)) : build(parts) { build(*this); }
  void reset() override { build(*this); }
  std::shared_ptr<Custom> copy() const { return std::dynamic_pointer_cast<Custom>(clone()); }

  void (*build)(Custom&);
  nn::Linear layer{nullptr};
  Tensor first, second;
};

TEST_F(Clone, KeepsHandlesToTheMembersOfAContainer) {
  const Custom original([](Custom& self) {
    self.layer = nn::Linear(2, 2);
    self.register_module("outer", nn::ModuleList(nn::Sequential(self.layer, nn::ReLU())));
  });
  const auto copy = original.copy();
  EXPECT_THAT(copy->layer->weight, IsCloseTo(original.layer->weight, 0));
  EXPECT_TRUE(copy->layer->weight.is_same(copy->parameters()[0]));
  EXPECT_FALSE(copy->layer->weight.is_alias_of(original.layer->weight));
}

TEST_F(Clone, RefusesWhatItWouldLeaveBehind) {
  const Custom original(
      [](Custom& self) { self.first = self.register_module("fc", nn::Linear(2, 2))->weight; });
  EXPECT_ERROR(original.clone(), "keeps a handle", "\"fc.weight\"");
  const nn::Sequential layers(nn::Linear(2, 2));
  layers->register_buffer("extra", ones({1}));
  EXPECT_ERROR(layers->clone(), "Sequential", "beside its members");
}

TEST_F(Clone, LeavesTheOriginalTrainableAndDrawsDistinctNumbers) {
  const Custom original([](Custom& self) {
    if (!self.first.defined()) self.first = ones({3, 2});
    self.register_module("table", nn::Embedding::from_pretrained(self.first));
    self.second = rand({4}) - rand({4});
  });
  original.parameters()[0].requires_grad_();
  EXPECT_GT(original.copy()->second.abs().sum().item<double>(), 0);
  EXPECT_TRUE(original.parameters()[0].requires_grad());
}

}  // namespace
}  // namespace accrue::test
