// Layers, losses and initial values.
#include <cmath>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

namespace F = nn::functional;

using Layers = DeviceTest;

/// For 10,000 elements or more, where the bounds are about five standard errors.
void expect_spread(const Tensor& values, double mean, double deviation) {
  const Tensor standard = (values.detach().to(kFloat64) - mean) / deviation;
  EXPECT_THAT(standard.mean(), IsAll(0, 0.05));
  EXPECT_THAT((standard * standard).mean(), IsAll(1, 0.035));
}

void expect_uniform(const Tensor& values, double bound) {
  expect_spread(values, 0, bound / std::sqrt(3));
  EXPECT_THAT(values.detach().abs().max() / bound, IsAll(1, 0.002));
}

TEST_F(Layers, StartFromTheUsualDistributions) {
  const nn::Linear linear(16, 10000);
  expect_uniform(linear->weight, 0.25);
  expect_uniform(linear->bias, 0.25);
  expect_spread(nn::Embedding(100, 100)->weight, 0, 1);
  const nn::LayerNorm norm(nn::LayerNormOptions({2, 3}));
  EXPECT_THAT(norm->weight, IsCloseTo(ones({2, 3})));
  EXPECT_THAT(norm->bias, IsCloseTo(zeros({2, 3})));
  EXPECT_THAT(nn::Linear(0, 2)->bias, IsAll(0));
}

TEST_F(Layers, InitFunctionsHaveTheirDeviations) {
  const Tensor w =
      random_leaf({200, 25, 2});  // 50 inputs meet at an output, and 400 the other way.
  expect_spread(nn::init::normal_(w, 3, 0.5), 3, 0.5);
  expect_uniform(nn::init::uniform_(w, 1, 5) - 3, 2);
  expect_uniform(nn::init::xavier_uniform_(w, 2), 2 * std::sqrt(6.0 / 450));
  expect_spread(nn::init::xavier_normal_(w), 0, std::sqrt(2.0 / 450));
  expect_uniform(nn::init::kaiming_uniform_(w, std::sqrt(5)), 1 / std::sqrt(50));
  expect_spread(nn::init::kaiming_normal_(w, 0, kFanOut, kReLU), 0, std::sqrt(2.0 / 400));
  EXPECT_TRUE(w.is_leaf());

  EXPECT_ERROR(nn::init::xavier_normal_(constant({1})), "xavier_normal_", "[1]");
  EXPECT_ERROR(nn::init::uniform_(w, 1, 0), "uniform_");
  EXPECT_ERROR(nn::init::normal_(indices({1})), "normal_", "int64");
}

TEST_F(Layers, LinearIsAffine) {
  const nn::Linear layer(2, 1);
  layer->to(device());
  nn::init::constant_(layer->weight, 2);
  nn::init::constant_(layer->bias, 5);
  const Tensor y = layer(constant({{1, 2}, {3, 4}}));
  EXPECT_THAT(y, Holds({{11}, {19}}));
  y.sum().backward();
  EXPECT_THAT(layer->weight.grad(), Holds({{4, 6}}));
  EXPECT_THAT(layer->bias.grad(), Holds({2}));
}

TEST_F(Layers, PaddingRowStartsAsZerosAndGetsNoGradient) {
  for (const bool sparse : {false, true}) {
    const nn::Embedding table(nn::EmbeddingOptions(3, 1).padding_idx(-1).sparse(sparse));
    table->to(device());
    EXPECT_THAT(table->weight[2], IsAll(0));
    table(indices({0, 2, 0})).sum().backward();
    EXPECT_EQ(table->weight.grad().is_sparse(), sparse);
    EXPECT_THAT(table->weight.grad(), Holds({{2}, {0}, {0}}));
  }
}

TEST_F(Layers, LayerNormUsesItsEpsilon) {
  const nn::LayerNorm layer(nn::LayerNormOptions({2}).eps(3).elementwise_affine(false));
  EXPECT_TRUE(layer->parameters().empty());
  EXPECT_THAT(layer(constant({1, 3})), Holds({-0.5, 0.5}, 1e-6));
}

TEST_F(Layers, DropoutActsOnlyInTraining) {
  const nn::Dropout layer(0.75);
  const Tensor x = ones({40000}, options());
  expect_spread(layer(x), 1, std::sqrt(3));
  layer->eval();
  EXPECT_THAT(layer(x), IsAll(1));
}

TEST_F(Layers, ActivationsFollowTheirOptions) {
  const Tensor x = constant({-1, 1}, kFloat64);
  EXPECT_THAT(nn::GELU()(x)[1], IsAll((1 + std::erf(std::sqrt(0.5))) / 2, 1e-9));
  EXPECT_THAT(nn::GELU(nn::GELUOptions().approximate("tanh"))(x)[1],
              IsAll((1 + std::tanh(std::sqrt(2 / M_PI) * 1.044715)) / 2, 1e-9));
  EXPECT_THAT(nn::ReLU()(x), Holds({0, 1}));
  EXPECT_THAT(x, Holds({-1, 1}));
  EXPECT_TRUE(nn::ReLU(nn::ReLUOptions().inplace(true))(x).is_same(x));
  EXPECT_THAT(x, Holds({0, 1}));
}

TEST_F(Layers, CrossEntropyFollowsItsOptions) {
  const Tensor logits = constant({{1, 3}, {1, 1}, {7, 1}}).log();
  const Tensor labels = indices({0, 1, 5});
  const auto settings = [](LossReduction reduction) {
    return F::CrossEntropyFuncOptions().ignore_index(5).reduction(reduction);
  };
  const auto loss = [&](const auto& chosen) {
    return F::cross_entropy(logits, labels, chosen) / std::log(2);
  };
  EXPECT_THAT(loss(settings(kNone)), Holds({2, 1, 0}, 1e-6));
  EXPECT_THAT(loss(settings(kSum)), IsAll(3, 1e-6));
  EXPECT_THAT(loss(settings(kMean)), IsAll(1.5, 1e-6));

  const nn::CrossEntropyLoss weighted(settings(kMean).weight(tensor({1.0, 3.0})));
  weighted->to(device());
  EXPECT_THAT(weighted(logits, labels) / std::log(2), IsAll(1.25, 1e-6));
  EXPECT_THAT(nn::NLLLoss(settings(kSum))(F::log_softmax(logits, 1), labels),
              IsAll(std::log(8), 1e-6));
}

TEST_F(Layers, MseLossWarnsWhenItBroadcasts) {
  const Warnings warnings;
  EXPECT_THAT(nn::MSELoss(kSum)(constant({1, 2}), constant({0, 0})), IsAll(5));
  EXPECT_TRUE(warnings.messages().empty());
  F::mse_loss(constant({{1}, {2}}), constant({0, 0}));
  EXPECT_THAT(warnings.messages(), ::testing::Contains(::testing::HasSubstr("[2, 1]")));
}

TEST_F(Layers, BadOptionsAreErrors) {
  EXPECT_ERROR(nn::Linear(-1, 2), "Linear", "[2, -1]");
  EXPECT_ERROR(nn::Embedding(nn::EmbeddingOptions(3, 1).padding_idx(3)), "padding_idx 3");
  EXPECT_ERROR(nn::Dropout(1.5), "Dropout", "1.5");
  EXPECT_ERROR(nn::GELUOptions().approximate("fast"), "fast");
}

}  // namespace
}  // namespace accrue::test
