// The tree of modules, holders and containers.
#include <sstream>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;

struct ScaleImpl : nn::Module {
  explicit ScaleImpl(double value) { factor = register_parameter("factor", tensor(value)); }
  Tensor forward(const Tensor& x, double shift = 1) const { return x * factor + shift; }
  Tensor factor;
};
TORCH_MODULE(Scale);

struct Net : nn::Module {
  Net() {
    head = register_module("head", nn::Linear(nn::LinearOptions(2, 1).bias(false)));
    blocks = register_module("blocks", nn::ModuleList());
    blocks->push_back(nn::Sequential(nn::Linear(2, 2), nn::Dropout(0.5)));
    gain = register_parameter("gain", ones({2}));
    register_parameter("absent", {}, false);
    positions = register_buffer("positions", arange(2));
    mean = register_buffer("mean", zeros({2}));
  }
  Tensor loss() const { return head(gain.unsqueeze(0)).sum(); }

  nn::Linear head{nullptr};
  nn::ModuleList blocks{nullptr};
  Tensor gain, positions, mean;
};

using Module = DeviceTest;

TEST_F(Module, ListsItsOwnEntriesFirstUnderDottedPaths) {
  const auto net = std::make_shared<Net>();
  const auto named = net->named_parameters();
  EXPECT_THAT(named.keys(),
              ElementsAre("gain", "head.weight", "blocks.0.0.weight", "blocks.0.0.bias"));
  const std::vector<Tensor> plain = net->parameters();
  ASSERT_EQ(plain.size(), named.size());
  for (std::size_t i = 0; i < plain.size(); ++i) {
    EXPECT_TRUE(named[i].value().is_same(plain[i]));
    EXPECT_TRUE(named[i]->requires_grad());
    EXPECT_EQ(plain[i].label(), named[i].key());
  }
  EXPECT_TRUE(named["head.weight"].is_same(net->head->weight));
  EXPECT_EQ(named.find("head.bias"), nullptr);
  EXPECT_ERROR(named["head.bias"], "head.bias");

  EXPECT_THAT(net->named_parameters(false).keys(), ElementsAre("gain"));
  EXPECT_THAT(net->named_buffers().keys(), ElementsAre("positions", "mean"));
  EXPECT_THAT(net->named_children().keys(), ElementsAre("head", "blocks"));
  EXPECT_THAT(net->named_modules().keys(),
              ElementsAre("", "head", "blocks", "blocks.0", "blocks.0.0", "blocks.0.1"));
  EXPECT_EQ(net->modules(false).size(), 5);
  EXPECT_ERROR(Net().modules(), "shared pointer");
}

TEST_F(Module, RefusesBadNamesAndCycles) {
  const auto net = std::make_shared<Net>();
  EXPECT_ERROR(net->register_parameter("gain", ones({1})), "register_parameter", "gain", "taken");
  EXPECT_ERROR(net->register_buffer("a.b", ones({1})), "register_buffer", "a.b");
  EXPECT_ERROR(net->register_module("", nn::ReLU()), "register_module", "empty");
  EXPECT_ERROR(net->register_module("none", std::shared_ptr<Net>()), "none", "null");
  EXPECT_ERROR(net->blocks->push_back(net), "itself");
  EXPECT_EQ(net->blocks->size(), 1);
  EXPECT_ERROR(nn::Linear(nullptr)(ones({1})), "LinearImpl", "empty");
}

TEST_F(Module, ModeReachesTheWholeTree) {
  Net net;
  const auto training = [&] {
    int count = 0;
    net.apply([&](const nn::Module& each) { count += each.is_training(); });
    return count;
  };
  EXPECT_EQ(training(), 6);
  net.eval();
  EXPECT_EQ(training(), 0);
  net.train();
  EXPECT_EQ(training(), 6);
}

TEST_F(Module, ToKeepsHandlesAndConvertsGradients) {
  Net net;
  nn::init::constant_(net.head->weight, 3);
  const Tensor handle = net.gain;
  net.head->weight.set_grad_dtype(kFloat32);
  const Tensor earlier = net.loss();
  earlier.backward();

  net.to(device(), kFloat64);
  EXPECT_TRUE(handle.is_same(net.parameters()[0]));
  EXPECT_EQ(handle.scalar_type(), kFloat64);
  EXPECT_EQ(handle.device(), device());
  EXPECT_EQ(handle.grad().scalar_type(), kFloat64);
  EXPECT_EQ(net.head->weight.grad().scalar_type(), kFloat32);
  EXPECT_EQ(net.mean.scalar_type(), kFloat64);
  EXPECT_EQ(net.positions.scalar_type(), kInt64);
  EXPECT_EQ(net.positions.device(), device());

  net.loss().backward();
  EXPECT_THAT(handle.grad(), IsAll(6));
  EXPECT_ERROR(net.to(kInt64), "Module::to", "int64");
}

TEST_F(Module, ZeroGradDropsOrZeroesGradients) {
  Net net;
  net.to(device());
  net.loss().backward();
  net.zero_grad(false);
  EXPECT_THAT(net.head->weight.grad(), IsAll(0));
  EXPECT_FALSE(net.parameters()[2].grad().defined());
  net.zero_grad();
  EXPECT_FALSE(net.head->weight.grad().defined());
  EXPECT_FALSE(net.gain.grad().defined());
}

TEST_F(Module, SequentialRunsModulesGivenInAnyForm) {
  nn::Sequential chain(Scale(2), std::make_shared<ScaleImpl>(3), ScaleImpl(-1));
  chain->push_back(nn::Functional(abs));
  chain->push_back("last", nn::Sequential(Scale(10)));
  chain->to(device());
  EXPECT_THAT(chain->forward(constant({1})), Holds({91}));
  EXPECT_THAT(chain->named_parameters().keys(),
              ElementsAre("0.factor", "1.factor", "2.factor", "last.0.factor"));

  Tensor x = constant({1});
  for (const nn::AnyModule& step : *chain) x = step.forward(x);
  EXPECT_THAT(x, Holds({91}));
  EXPECT_ERROR(nn::Sequential()(x), "Sequential");
}

TEST_F(Module, ContainersFindModulesByPositionAndType) {
  const Scale scale(2);
  const nn::Sequential named({{"scale", scale}, {"act", nn::ReLU()}});
  EXPECT_THAT(named->named_children().keys(), ElementsAre("scale", "act"));
  EXPECT_EQ(&named->at<ScaleImpl>(0), scale.get());
  EXPECT_ERROR(named->ptr<ScaleImpl>(1), "ReLUImpl", "ScaleImpl");
  EXPECT_ERROR(named[2], "Sequential", "index 2");

  const nn::ModuleList list(scale, nn::GELU());
  EXPECT_EQ(list[0]->as<Scale>(), scale.get());
  EXPECT_EQ(list[1]->as<Scale>(), nullptr);
  EXPECT_EQ(std::vector(list->begin(), list->end()), list->children());
}

TEST_F(Module, CopyingAHolderSharesTheModule) {
  nn::Sequential first(nn::ReLU{});
  const nn::Sequential second(first);  // NOLINT(performance-unnecessary-copy-initialization)
  EXPECT_EQ(second.get(), first.get());
}

TEST_F(Module, PrintsAsATree) {
  std::ostringstream text;
  text << nn::Sequential(nn::Linear(2, 3), nn::Sequential(nn::ReLU()));
  EXPECT_EQ(text.str(),
            "Sequential(\n  (0): Linear(in_features=2, out_features=3)\n"
            "  (1): Sequential(\n    (0): ReLU\n  )\n)");
  EXPECT_THAT(Net().name(), ::testing::EndsWith("::Net"));
}

TEST(ManyNames, AreRegisteredOnceAndFoundInOrder) {
  constexpr int kCount = 20000;
  nn::Module module;
  for (int i = 0; i < kCount; ++i) module.register_parameter(std::to_string(i), tensor(1.0 * i));
  EXPECT_ERROR(module.register_parameter("777", tensor(0.0)), "777", "taken");
  EXPECT_ERROR(nn::Module(module).register_parameter("777", tensor(0.0)), "777", "taken");

  auto named = module.named_parameters();
  ASSERT_EQ(named.size(), kCount);
  for (int i = 0; i < kCount; ++i) {
    ASSERT_EQ(named.items()[i].key(), std::to_string(i));
    ASSERT_EQ(named[std::to_string(i)].item<double>(), i);
  }
  EXPECT_FALSE(named.contains("other"));
  std::reverse(named.begin(), named.end());
  EXPECT_EQ(named["777"].item<double>(), 777);
  *named.begin() = {"other", tensor(-1.0)};
  EXPECT_EQ(named["other"].item<double>(), -1);
  EXPECT_FALSE(named.contains(std::to_string(kCount - 1)));
}

TEST(NamedAnyModule, KeepsItsNameAfterTheStringHasChanged) {
  std::string name = "the_first_layer_of_the_model";
  const nn::NamedAnyModule member(name, nn::ReLU());
  name.assign(name.size(), 'x');
  const auto& [kept, module] = member;
  EXPECT_EQ(kept, "the_first_layer_of_the_model");
  EXPECT_TRUE(nn::Sequential({member})->named_children().contains("the_first_layer_of_the_model"));
}

}  // namespace
}  // namespace accrue::test
