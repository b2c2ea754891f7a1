// Containers of modules with any `forward`, and changes to the tree.
#include <string>
#include <tuple>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;

struct Fork : nn::Module {
  static constexpr double kDefault = 2;
  std::tuple<Tensor, Tensor> forward(const Tensor& x, double factor = kDefault) const {
    return {x, x * factor * scale};
  }
  double scale = 1;
};

struct Join : nn::Module {
  Tensor forward(std::tuple<Tensor, Tensor> both) {
    ++calls;
    return std::get<0>(both) + std::get<1>(both);
  }
  int calls = 0;
};

using Containers = DeviceTest;

TEST_F(Containers, SequentialPassesOnValuesOfAnyType) {
  const nn::Sequential chain(Fork(), Join(), nn::Functional(leaky_relu, 0.5));
  const Tensor x = leaf({-1, 2});
  EXPECT_THAT(chain(x), Holds({-1.5, 6}));
  chain->forward(x, 3.0).sum().backward();
  EXPECT_THAT(x.grad(), Holds({2, 4}));
  EXPECT_EQ(chain->at<Join>(1).calls, 2);
  using Both = std::tuple<Tensor, Tensor>;
  EXPECT_THAT(std::get<1>(nn::Sequential(nn::Identity(), Fork())->forward<Both>(x)),
              Holds({-2, 4}));
}

TEST_F(Containers, WrongArgumentsOrResultsAreNamed) {
  const nn::AnyModule any{Fork()};
  const Tensor x = constant({1});
  EXPECT_ERROR(any.any_forward(), "Fork", "0 arguments");
  EXPECT_ERROR(any.any_forward(x, 1.0, 1.0), "Fork", "3 arguments");
  EXPECT_ERROR(any.any_forward(x, 1), "of type int, not double");
  EXPECT_ERROR(any.forward(x), "std::tuple", "not accrue::Tensor");
  EXPECT_ERROR(any.get<Join>(), "Fork", "Join");
  EXPECT_ERROR(nn::AnyModule().forward(x), "AnyModule", "empty");
}

TEST_F(Containers, InsertingRenumbersAndExtendingShares) {
  const nn::ModuleList list(nn::Linear(1, 2), nn::ReLU());
  list->insert(0, nn::Linear(nn::LinearOptions(3, 1).bias(false)));
  EXPECT_THAT(list->named_parameters().keys(), ElementsAre("0.weight", "1.weight", "1.bias"));
  EXPECT_EQ(list->at<nn::LinearImpl>(1).bias.label(), "1.bias");
  list->extend(*list);
  EXPECT_EQ(list->size(), 6);
  EXPECT_EQ(list[5], list[2]);
  EXPECT_ERROR(list->insert(7, nn::ReLU()), "ModuleList", "index 7", "6 modules");
}

TEST_F(Containers, ModuleDictKeepsItsChildrenInStep) {
  const nn::ModuleDict dict;
  dict->update({{"b", nn::Linear(1, 1).ptr()}, {"a", nn::ReLU().ptr()}, {"c", nn::PReLU().ptr()}});
  dict->update({{"a", nn::Embedding(2, 2).ptr()}});
  EXPECT_EQ(dict->pop("b")->name(), "Linear");
  EXPECT_THAT(dict->named_parameters().keys(), ElementsAre("a.weight", "c.weight"));
  EXPECT_EQ(dict["c"], dict->named_children()["c"]);
  EXPECT_ERROR(dict["b"], "\"b\"");
  dict->clear();
  EXPECT_TRUE(dict->parameters().empty());
}

TEST_F(Containers, ChildrenCanBeReplacedAndVisitedByPath) {
  const auto root = std::make_shared<nn::Module>("Root");
  root->register_module("old", nn::ReLU());
  root->register_module("body", nn::Tanh());
  root->unregister_module("old");
  root->replace_module("body", nn::Sequential(nn::SiLU()));
  std::string seen;
  root->apply([&](const std::string& path,
                  const nn::Module& each) { seen += path + ':' + each.name() + ' '; },
              "m");
  EXPECT_EQ(seen, "m:Root m.body:Sequential m.body.0:SiLU ");
  root->apply([](auto& each) { each.train(false); });
  EXPECT_FALSE(root->is_training());
  EXPECT_ERROR(root->replace_module("old", nn::ReLU()), "replace_module", "\"old\"");
  EXPECT_ERROR(root->replace_module("body", root), "hold itself");
}

TEST_F(Containers, WhatWillNeverGetAGradientGivesAWarning) {
  const Warnings warnings;
  nn::Module module;
  module.register_parameter("reserved", {}, false);
  const Tensor retained = leaf({1}) * 2;
  retained.retain_grad();
  EXPECT_FALSE(retained.grad().defined());
  EXPECT_TRUE(warnings.messages().empty());
  module.register_parameter("forgotten", {});
  EXPECT_FALSE((retained * 2).grad().defined());
  EXPECT_THAT(warnings.messages(),
              ElementsAre(::testing::HasSubstr("forgotten"), ::testing::HasSubstr("retain_grad")));
}

TEST_F(Containers, RefuseToChangeAChildBehindTheirOwnLists) {
  const nn::Sequential layers(nn::Linear(2, 2));
  EXPECT_ERROR(layers->replace_module("0", nn::ReLU()), "replace_module", "Sequential", "\"0\"");
  EXPECT_ERROR(nn::ModuleList(nn::ReLU())->unregister_module("0"), "unregister_module",
               "ModuleList");
  EXPECT_EQ(layers->parameters().size(), 2);
}

TEST_F(Containers, TakeWhatConvertsToATensor) {
  const Tensor x = tensor({-1.0, 2.0});
  EXPECT_THAT(nn::Sequential(nn::ReLU())(std::cref(x)), Holds({0, 2}));
  EXPECT_THAT(nn::AnyModule(nn::ReLU()).forward(std::cref(x)), Holds({0, 2}));
}

}  // namespace
}  // namespace accrue::test
