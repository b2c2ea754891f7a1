// What the fused operations of a transformer promise beyond their values: the memory that they
// hold, and that their operands and results may still be changed in place.
#include <algorithm>
#include <cmath>
#include <thread>

#include "runtime/tensor/tensor_impl.h"
#include "tests/ops/op_cases.h"
#include "tests/support/device_test.h"
#include "tests/support/standin.h"

namespace accrue::test {
namespace {

class Transformer : public DeviceTest {
 protected:
  static Tensor random(IntArrayRef sizes, ScalarType type = kFloat32) {
    return on_device(randn(sizes).to(type));
  }
  static void expect_same_gradients(const Tensors& actual, const Tensors& expected,
                                    double tolerance) {
    for (std::size_t i = 0; i < expected.size(); ++i) {
      EXPECT_THAT(actual[i], IsCloseTo(expected[i], tolerance)) << "gradient " << i;
    }
  }
  /// Whether a graph keeps the memory of this tensor.
  static bool is_saved(const Tensor& x) { return detail::impl(x).storage.use_count() > 1; }
};

TEST_F(Transformer, AttentionAllowsEveryOperandAndItsResultToChangeAfterwards) {
  const Tensors leaves = {random_leaf({1, 2, 5, 4}), random_leaf({1, 2, 5, 4}),
                          random_leaf({1, 2, 5, 4})};
  const Tensor weights = random({1, 2, 5, 4}), shown = random({5, 5}) > 0;
  const auto gradients = [&](int changed, bool recomputes) {
    const auto block = [&](const Tensors& in) {
      Tensors all = {in[0] * 1, in[1] * 1, in[2] * 1, shown.clone()};
      all.push_back(scaled_dot_product_attention(all[0], all[1], all[2], all[3]));
      Tensor result = all.back() * weights;
      if (changed >= 0) all[changed].zero_();
      return Tensors{result};
    };
    const Tensor out = (recomputes ? autograd::checkpoint(block, leaves) : block(leaves))[0];
    return autograd::grad({out.sum()}, leaves);
  };
  const Tensors expected = gradients(-1, false);
  for (int changed = 0; changed < 5; ++changed) {
    SCOPED_TRACE(changed);
    expect_same_gradients(gradients(changed, false), expected, 0);
    expect_same_gradients(gradients(changed, true), expected, 0);
  }
}

TEST_F(Transformer, CrossEntropyAllowsItsLogitsToChangeAfterwards) {
  const Tensor x = leaf({{0.0, std::log(3.0)}});
  Tensor logits = x * 1;
  const Tensor first = cross_entropy_loss(logits, indices({0}));
  const Tensor second = cross_entropy_loss(logits, indices({1}));
  logits.mul_(7);
  (first + 3 * second).backward();
  EXPECT_THAT(x.grad(), Holds({{0, 0}}, 1e-6));

  const Tensor loss = cross_entropy_loss(x, indices({0}));
  x.mutable_grad() = constant({{5, 0}});
  optim::SGD({x}, 1.0).step();
  EXPECT_THAT(autograd::grad({loss}, {x})[0], Holds({{-0.75, 0.75}}, 1e-6));
}

TEST(TransformerOnCpu, WritesThroughAPointerDoNotReachWhatWasSaved) {
  for (const bool pointer_first : {false, true}) {
    const Tensor x = tensor({{0.0F, 0.0F}}).clone().requires_grad_();
    float* values = pointer_first ? x.data_ptr<float>() : nullptr;
    const Tensor loss = cross_entropy_loss(x, tensor({0}));
    (pointer_first ? values : x.data_ptr<float>())[0] = 50;
    loss.backward();
    EXPECT_THAT(x.grad(), Holds({{-0.5, 0.5}}));
  }
}

TEST_F(Transformer, NothingIsSavedForTheGradientOfAFrozenWeight) {
  const Tensor x = random_leaf({3, 4}) * 1;
  const Tensor frozen = random({4, 4});
  const Tensors results = {linear(x, frozen), x * frozen[0], swiglu(frozen[0], x),
                           rotary_embedding(x, constant(0.6), constant(0.8))};
  EXPECT_FALSE(is_saved(x));
  const Tensor trained = linear(x, random_leaf({4, 4}));
  EXPECT_TRUE(is_saved(x));
}

TEST_F(Transformer, AttentionGivesGradientsInTheLayoutOfItsOperands) {
  const Tensor x = random_leaf({2, 5, 3, 4}).transpose(1, 2);
  const Tensor out = scaled_dot_product_attention(x, x.detach(), x.detach());
  EXPECT_TRUE(out.is_contiguous());
  EXPECT_EQ(autograd::grad({out.sum()}, {x})[0].strides(), x.strides());
}

TEST_F(Transformer, AttentionDropsTheSameScoresInForwardBackwardAndTheComposite) {
  const Tensors leaves = {random_leaf({2, 4, 5, 3}), random_leaf({2, 2, 7, 3}),
                          random_leaf({2, 2, 7, 2})};
  const auto results = [&](ScalarType type, bool create_graph) {
    manual_seed(4);
    const Tensor out = scaled_dot_product_attention(leaves[0].to(type), leaves[1].to(type),
                                                    leaves[2].to(type), {}, 0.3, true, {}, true);
    Tensors all = autograd::grad({(out * out).sum()}, leaves, {}, {}, create_graph);
    all.push_back(out);
    return all;
  };
  const Tensors expected = results(kFloat64, false);
  expect_same_gradients(results(kFloat32, false), expected, 1e-5);
  expect_same_gradients(results(kFloat32, true), expected, 1e-5);
}

TEST_F(Transformer, AMaskOfTheLowestNumberIsNotInfinite) {
  const Tensor lowest = constant({{-3.4e38, -3.4e38}});
  const Tensor out = scaled_dot_product_attention(constant({{1}}), constant({{1}, {2}}),
                                                  constant({{10}, {20}}), lowest);
  EXPECT_THAT(out, Holds({{15}}));
}

TEST_F(Transformer, NormsSumTheirParametersGradientsInFloat32) {
  // 257 is not a bfloat16.
  const Tensor x = constant({{1, -1}}, kBFloat16).expand({257, 2});
  for (const bool centres : {false, true}) {
    const Tensor weight = leaf({1, 1}, kBFloat16).set_grad_dtype(kFloat32);
    (centres ? layer_norm(x, {2}, weight, {}, 0) : rms_norm(x, {2}, weight, 0)).sum().backward();
    EXPECT_THAT(weight.grad(), Holds({257, -257}));
  }
}

TEST_F(Transformer, LinearCrossEntropyInTilesAgreesWithTheWhole) {
  if (is_standin(device())) GTEST_SKIP() << "The stand-in would take hours over so many logits.";
  constexpr std::int64_t kRows = 2700, kClasses = 4200;
  const Tensor tokens = on_device(randint(kClasses, {kRows}, kInt64));
  const Tensor labels = on_device(randint(kClasses, {kRows}, kInt64));
  labels.slice(0, 5, {}, 7).fill_(-100);
  const Tensor scales = random({kRows}), table = random({kClasses, 4}, kBFloat16);

  // The losses, and the gradient of a tied table after two passes.
  const auto results = [&](ScalarType type, ScalarType sum_type, bool fused, bool transposed) {
    const Tensor stored = (transposed ? table.t() : table).to(type).contiguous().clone();
    stored.requires_grad_().set_grad_dtype(sum_type);
    Tensor losses;
    for (int pass = 0; pass < 2; ++pass) {
      const auto weight = [&] { return transposed ? stored.t() : stored; };
      const Tensor hidden = weight().index_select(0, tokens);
      losses = fused
                   ? linear_cross_entropy(hidden, weight(), labels, Reduction::None)
                   : nll_loss(linear(hidden, weight()).log_softmax(1), labels, {}, Reduction::None);
      (losses * scales).sum().backward();
    }
    return Tensors{losses, transposed ? stored.grad().t() : stored.grad()};
  };
  const Tensors expected = results(kFloat32, kFloat32, false, false);
  expect_same_gradients(results(kFloat32, kFloat32, true, true), expected, 1e-4);
  for (const ScalarType sum_type : {kFloat32, kBFloat16}) {
    const Tensors actual = results(kBFloat16, sum_type, true, false);
    EXPECT_THAT(actual[0], IsCloseTo(expected[0], 1e-5));
    EXPECT_THAT(actual[1], IsCloseTo(expected[1], 0.1));
  }
}

TEST_F(Transformer, LinearCrossEntropyAndItsTiedEmbeddingSumAtTheSource) {
  for (const ScalarType type : {kFloat32, kBFloat16}) {
    const Tensor table = leaf({{1}, {1}}, type);
    const autograd::Trace trace;
    linear_cross_entropy(embedding(table, indices({1})), table, indices({0})).backward();
    EXPECT_THAT(table.grad(), Holds({{-0.5}, {0.5}}));
    EXPECT_EQ(std::ranges::count(trace.accumulations(), autograd::Accumulation::Action::Fused,
                                 &autograd::Accumulation::action),
              2);
  }
}

TEST(TransformerOnCpu, ACopyOfABroadcastMaskIsNoLargerThanTheMask) {
  constexpr std::int64_t kLength = 512;
  const Tensor x = randn({1, 2, kLength, 1}).requires_grad_(), mask = zeros({kLength});
  mask.data_ptr<float>()[3] = -1;
  const std::int64_t before = memory_stats(kCPU).in_use;
  const Tensor out = scaled_dot_product_attention(x, x, x, mask.expand({1, 2, kLength, kLength}));
  EXPECT_LT(memory_stats(kCPU).in_use - before, kLength * kLength / 4);
  EXPECT_THAT(
      autograd::grad({out.sum()}, {x})[0],
      IsCloseTo(autograd::grad({scaled_dot_product_attention(x, x, x, mask).sum()}, {x})[0], 0));
}

TEST(TransformerOnCpu, AnotherThreadMayRefillTheLogitsDuringBackward) {
  for (int round = 0; round < 20; ++round) {
    const Tensor x = zeros({256, 256}).requires_grad_(), logits = x * 1;
    const Tensor loss = cross_entropy_loss(logits, zeros({256}, kInt64), {}, Reduction::Sum);
    std::jthread loader([memory = logits.detach()] { memory.narrow(1, 0, 2).fill_(9); });
    loss.backward();
    loader.join();
    EXPECT_THAT(x.grad().narrow(1, 1, 255).max(), Holds(1.0 / 256));
  }
}

}  // namespace
}  // namespace accrue::test
