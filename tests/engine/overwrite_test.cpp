// mul and relu write their result over the gradient that they were given, but only unseen.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

/// A use of [2, -3], and the gradient that it makes of [10, 100].
struct WeightUse {
  const char* name;
  Tensor (*apply)(const Tensor& x);
  float first, second;
};

const WeightUse kWeightUses[] = {
    {"relu", [](const Tensor& x) { return relu(x); }, 10, 0},
    {"relu_", [](const Tensor& x) -> Tensor { return x.clone().relu_(); }, 10, 0},
    {"times a number", [](const Tensor& x) { return x * 3; }, 30, 300},
    {"on the left",
     [](const Tensor& x) {
       return x * tensor({4.0, 5.0}, x.options());
     },
     40, 500},
    {"on the right",
     [](const Tensor& x) {
       return tensor({4.0, 5.0}, x.options()) * x;
     },
     40, 500},
    {"on both sides", [](const Tensor& x) { return x * x; }, 40, -600},
};

class OverwriteTest : public DeviceTest {
 protected:
  /// Sends what `make` returns through each use, after `prepare` has seen the use's result.
  static void expect_right_gradients(
      const std::function<Tensor()>& make, const std::function<void()>& then,
      const std::function<void(const Tensor&)>& prepare = [](const Tensor&) {}) {
    for (const WeightUse& use : kWeightUses) {
      SCOPED_TRACE(use.name);
      const Tensor x = leaf({2, -3});
      const Tensor y = use.apply(x);
      prepare(y);
      sending(y, make).backward();
      EXPECT_THAT(x.grad(), Holds({use.first, use.second}));
      then();
    }
  }

  static Tensor fresh() { return constant({10, 100}); }
  std::function<void()> expect_kept() const {
    return [this] { EXPECT_THAT(kept, Holds({10, 100})); };
  }

  Tensor kept;
};

TEST_F(OverwriteTest, GradientsAreRightInEveryType) {
  for (const ScalarType type : {kFloat32, kFloat64, kFloat16, kBFloat16}) {
    const Tensor a = leaf({2, -3}, type);
    const Tensor b = leaf({4, 5}, type);
    sending(relu(a * b * 2), [=] { return constant({3, 7}, type); }).backward();
    EXPECT_THAT(a.grad(), Holds({24, 0}));
    EXPECT_THAT(b.grad(), Holds({12, 0}));
  }
}

TEST_F(OverwriteTest, GradientThatNobodyKeptMayBeUsedUp) {
  expect_right_gradients(fresh, [] {});
}

TEST_F(OverwriteTest, SparesAGradientThatItsMakerKept) {
  expect_right_gradients([&] { return kept = fresh(); }, expect_kept());
  expect_right_gradients([&] { return (kept = fresh()).detach(); }, expect_kept());
  expect_right_gradients([&] { return (kept = fresh()).view({2}); }, expect_kept());
}

TEST_F(OverwriteTest, SparesAGradientThatAHookSees) {
  expect_right_gradients(fresh, expect_kept(), [&](const Tensor& y) {
    y.register_hook([&](const Tensor& grad) { kept = grad; });
  });
  expect_right_gradients(fresh, expect_kept(), [&](const Tensor& y) {
    y.grad_fn()->add_post_hook([&](const variable_list& outputs, const variable_list& inputs) {
      kept = inputs[0];
      return outputs;
    });
  });
}

TEST_F(OverwriteTest, SparesTheCallersSeed) {
  for (const WeightUse& use : kWeightUses) {
    SCOPED_TRACE(use.name);
    const Tensor x = leaf({2, -3});
    const Tensor seed = fresh();
    use.apply(x).backward(seed);
    use.apply(x).backward(seed.detach());
    EXPECT_THAT(x.grad(), Holds({2 * use.first, 2 * use.second}));
    EXPECT_THAT(seed, Holds({10, 100}));
  }
}

TEST_F(OverwriteTest, SparesWhatIsRetained) {
  for (const WeightUse& use : kWeightUses) {
    SCOPED_TRACE(use.name);
    const Tensor x = leaf({2, -3});
    const Tensor y = use.apply(x);
    y.retain_grad();
    const Tensor loss = sending(y, fresh);
    backward_retaining(loss);
    loss.backward();
    EXPECT_THAT(x.grad(), Holds({2 * use.first, 2 * use.second}));
    EXPECT_THAT(y.grad(), Holds({20, 200}));
    EXPECT_THAT(x, Holds({2, -3}));
  }
}

TEST_F(OverwriteTest, SparesAGradientThatIsAlsoTheSavedFactor) {
  const Tensor x = leaf({2, -3});
  Tensor factor = fresh();
  const Tensor y = x * factor;
  backward_retaining(sending(y, [&] { return std::move(factor); }));
  EXPECT_THAT(x.grad(), Holds({100, 10000}));
  y.sum().backward();
  EXPECT_THAT(x.grad(), Holds({110, 10100}));
}

TEST_F(OverwriteTest, RecordedPassKeepsWhatItsOwnDerivativeNeeds) {
  const Tensor x = leaf({2, -3});
  const Tensor slope = recorded_grad_of((relu(x) * x * x * 5).sum(), x);  // 15 x^2 where x > 0
  EXPECT_THAT(slope, Holds({60, 0}));
  EXPECT_THAT(grad_of(slope.sum(), x), Holds({60, 0}));
}

TEST_F(OverwriteTest, FactorThatWasNotSavedIsAnError) {
  const Tensor x = leaf({2, -3});
  const Tensor y = x * constant({4, 5});
  y.grad_fn()->set_next_edges(autograd::collect_next_edges(x, x));
  EXPECT_ERROR(sending(y, fresh).backward(), "undefined");
}

TEST_F(OverwriteTest, SparesAGradientThatIsAlsoReturned) {
  const Tensor x = leaf({2, -3});
  const Tensor y = x * 3;
  const variable_list grads = autograd::grad({sending(y, fresh)}, {x, y});
  EXPECT_THAT(grads[0], Holds({30, 300}));
  EXPECT_THAT(grads[1], Holds({10, 100}));
}

TEST_F(OverwriteTest, SparesAGradientThatAnotherNodeHasYetToRead) {
  const Tensor a = leaf({2, -3});
  const Tensor b = leaf({-1, 1});
  sending(a * 3 + relu(b), fresh).backward();
  EXPECT_THAT(a.grad(), Holds({30, 300}));
  EXPECT_THAT(b.grad(), Holds({0, 100}));
}

TEST_F(OverwriteTest, FactorMayDifferInShapeOrType) {
  const Tensor a = leaf({{1, 2}, {3, 4}});
  const Tensor b = leaf({5, 6});
  sending(a * b, [] { return constant({{1, 10}, {100, 1000}}); }).backward();
  EXPECT_THAT(a.grad(), Holds({{5, 60}, {500, 6000}}));
  EXPECT_THAT(b.grad(), Holds({301, 4020}));

  const Tensor narrow = leaf({2, -3}, kBFloat16);
  const Tensor wide = leaf({1, 2});
  sending(narrow * wide, [] { return constant({257, 1}); }).backward();
  EXPECT_THAT(wide.grad(), Holds({514, -3}));
}

TEST_F(OverwriteTest, GradientMayBeTransposedOrExpanded) {
  const Tensor factor = constant({{1, 2}, {3, 4}});
  const Tensor x = leaf({{0, 0}, {0, 0}});
  sending(x * factor, [] { return constant({{1, 10}, {100, 1000}}).t().detach(); }).backward();
  EXPECT_THAT(x.grad(), Holds({{1, 200}, {30, 4000}}));
  x.mutable_grad().reset();
  sending(x * factor, [] { return fresh().expand({2, 2}).detach(); }).backward();
  EXPECT_THAT(x.grad(), Holds({{10, 200}, {30, 400}}));
}

TEST(OverwriteOnHost, ChainEndsInTheMemoryThatItStartedWith) {
  const Tensor x = tensor({2.0, -3.0}).requires_grad_();
  const void* memory = nullptr;
  const Tensor loss = sending(relu(x * tensor({4.0, 5.0})) * 3, [&] {
    Tensor grad = tensor({10.0, 100.0});
    memory = grad.data_ptr();
    return grad;
  });
  loss.backward();
  EXPECT_THAT(x.grad(), Holds({120, 0}));
  EXPECT_EQ(x.grad().data_ptr(), memory);
}

TEST(OverwriteOnHost, SparesTheCallersOwnMemory) {
  float memory[] = {10, 100};
  const Tensor x = tensor({2.0, -3.0}).requires_grad_();
  sending(x * 3, [&] { return from_blob(memory, {2}); }).backward();
  EXPECT_THAT(x.grad(), Holds({30, 300}));
  EXPECT_THAT(memory, ::testing::ElementsAre(10, 100));
}

}  // namespace
}  // namespace accrue::test
