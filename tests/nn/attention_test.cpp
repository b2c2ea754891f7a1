// MultiheadAttention, and the initial values that are not single draws. The conformance suite
// compares both with libtorch.
#include <cmath>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using Multihead = DeviceTest;

TEST_F(Multihead, EqualKeysShareTheAttentionThatMasksLeaveThem) {
  const nn::MultiheadAttention layer(4, 2);
  layer->to(device());
  const Tensor keys = ones({3, 2, 4}, options());
  const Tensor padding = constant({{0, 0, 1}, {0, 0, 0}}, kBool);
  const Tensor offsets = constant({{0, std::log(2), 0}});
  const Tensor weights =
      std::get<1>(layer(keys.slice(0, 0, 1), keys, keys, padding, true, offsets));
  EXPECT_THAT(weights, Holds({{{1.0 / 3, 2.0 / 3, 0}}, {{0.25, 0.5, 0.25}}}, 1e-6));
}

TEST_F(Multihead, OneRowOfAMaskServesEveryQuery) {
  const nn::MultiheadAttention layer(4, 2);
  layer->to(device());
  const Tensor x = ones({2, 1, 4}, options());
  EXPECT_THAT(std::get<1>(layer(x, x, x, Tensor(), true, constant({{0, std::log(3)}}))),
              Holds({{{0.25, 0.75}, {0.25, 0.75}}}, 1e-6));
}

TEST_F(Multihead, FusedPathAgreesWithTheOneThatKeepsProbabilities) {
  const nn::MultiheadAttention layer(
      nn::MultiheadAttentionOptions(4, 2).add_bias_kv(true).add_zero_attn(true));
  layer->to(device());
  const Tensor x = random_leaf({3, 2, 4});
  const Tensor padding = constant({{0, 0, 1}, {1, 0, 0}}, kBool);
  const auto gradient = [&](const Tensor& key, bool need_weights) {
    const Tensor out = std::get<0>(layer(x, key, key, padding, need_weights));
    return autograd::grad({out.square().sum()}, {x})[0];
  };
  EXPECT_THAT(gradient(x, false), IsCloseTo(gradient(x, true)));
  EXPECT_THAT(gradient(x * 1, false), IsCloseTo(gradient(x, true)));
}

TEST_F(Multihead, BadShapesAndMasksAreNamed) {
  EXPECT_ERROR(nn::MultiheadAttention(5, 2), "MultiheadAttention", "5", "2");
  const nn::MultiheadAttention layer(4, 2);
  const Tensor x = ones({3, 2, 4});
  EXPECT_ERROR(layer(x[0], x, x), "MultiheadAttention", "[2, 4]");
  EXPECT_ERROR(layer(x, x, x, ones({3, 2}, kBool)), "key_padding_mask", "[2, 3]");
  EXPECT_ERROR(layer(x, x, x, Tensor(), true, ones({3, 3}, kBool)), "attn_mask", "floating");
}

TEST_F(Multihead, OrthogonalWeightsHaveOrthonormalRowsOrColumns) {
  const Tensor wide = nn::init::orthogonal_(random_leaf({5, 2, 4}), 2).flatten(1);
  EXPECT_THAT(wide.mm(wide.t()), IsCloseTo(eye(5) * 4));
  const Tensor tall = nn::init::orthogonal_(random_leaf({7, 3}));
  EXPECT_THAT(tall.t().mm(tall), IsCloseTo(eye(3)));
  EXPECT_ERROR(nn::init::orthogonal_(ones({3})), "orthogonal_", "2 dimensions");
}

}  // namespace
}  // namespace accrue::test
