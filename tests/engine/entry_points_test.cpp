// backward() and grad(): roots, seeds, inputs and retaining the graph.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class EntryPointTest : public DeviceTest {
 protected:
  static void backward_into(const Tensor& root, const variable_list& inputs) {
    autograd::backward({root}, {}, {}, false, inputs);
  }

  static variable_list grad_allowing_unused(const Tensor& root, const variable_list& inputs) {
    return autograd::grad({root}, inputs, {}, {}, false, /*allow_unused=*/true);
  }

  const Tensor a = leaf(2);
  const Tensor b = leaf(3);
  Log log;
};

using BackwardTest = EntryPointTest;
using GradTest = EntryPointTest;

TEST_F(BackwardTest, EveryRootMustRequireGradOrNothingIsWritten) {
  EXPECT_ERROR(constant(1).backward(), "backward", "require");
  EXPECT_ERROR(autograd::backward({a * 2, constant(1)}), "backward", "1", "require");
  EXPECT_ERROR(Tensor().backward(), "undefined");
  EXPECT_ERROR(grad_of(constant(1), a), "grad", "require");
  EXPECT_FALSE(a.grad().defined());
}

TEST_F(BackwardTest, SeedMayBeLeftOutOnlyForOneElement) {
  (a * constant({{5}})).backward();
  EXPECT_THAT(a.grad(), Holds(5));
  EXPECT_ERROR((a * constant({1, 2})).backward(), "backward", "[2]");
  EXPECT_ERROR((a * zeros({0}, options())).backward(), "backward", "[0]");
}

TEST_F(BackwardTest, SeedsAreCheckedLikeAnyGradient) {
  const Tensor w = leaf({1, 2});
  EXPECT_ERROR((w * 2).backward(constant({1, 2, 3})), "[3]", "[2]");
  EXPECT_ERROR((w * 2).backward(constant({1})), "[1]", "[2]");
  EXPECT_ERROR(autograd::backward({a, b}, {constant(1)}), "backward", "2", "1");
  EXPECT_ERROR(autograd::backward({a, w}, {constant(1), constant({1, 2, 3})}), "[3]");
  EXPECT_FALSE(a.grad().defined());
  (w * 2).backward(indices({{1, 2}, {10, 20}}));
  EXPECT_THAT(w.grad(), Holds({22, 44}));
  EXPECT_EQ(w.grad().scalar_type(), kFloat32);
}

TEST_F(BackwardTest, SeedIsNeverChanged) {
  const Tensor w = leaf({1, -2});
  const Tensor seed = constant({3, 4});
  const Tensor y = (-(w * 2)).relu();
  autograd::backward({y, y, y}, {seed, seed, seed});
  EXPECT_THAT(seed, Holds({3, 4}));
  EXPECT_THAT(w.grad(), Holds({0, -24}));
}

TEST_F(BackwardTest, ImplicitSeedIsOneEveryTime) {
  for (int pass = 1; pass <= 3; ++pass) {
    a.backward();
    EXPECT_THAT(a.grad(), Holds(pass));
    grad_of(b, b).mul_(100);
  }
}

TEST_F(BackwardTest, InputsLimitWhatRunsAndWhatIsFilled) {
  const Tensor unreachable = leaf(1);
  const Tensor y = logged(a, log, "a") * logged(b, log, "b");
  y.backward({}, {}, false, variable_list{a, unreachable, a});
  EXPECT_EQ(log, Log{"a"});
  EXPECT_THAT(a.grad(), Holds(3));
  EXPECT_FALSE(b.grad().defined());
  EXPECT_FALSE(unreachable.grad().defined());
}

TEST_F(BackwardTest, InputThatIsNotALeafGetsAGradientAndItsNodeRuns) {
  const Tensor middle = logged(logged(a, log, "below"), log, "middle");
  backward_into(middle * b, {middle});
  EXPECT_THAT(middle.grad(), Holds(3));
  EXPECT_EQ(log, Log{"middle"});
  EXPECT_FALSE(a.grad().defined());
}

TEST_F(BackwardTest, InputsMustRequireGradAndNotBeAnEmptyList) {
  EXPECT_ERROR(backward_into(a * b, {a, constant(1)}), "backward", "require");
  EXPECT_ERROR((a * b).backward({}, {}, false, variable_list{}), "backward", "inputs");
  EXPECT_FALSE(a.grad().defined());
}

TEST_F(BackwardTest, SecondPassFailsOnlyIfItNeedsASavedTensor) {
  const Tensor sum = (a + b) * 2;
  sum.backward();
  sum.backward();
  EXPECT_THAT(a.grad(), Holds(4));

  const Tensor product = a * b;
  product.backward();
  EXPECT_ERROR(product.backward(), "MulBackward0", "retain_graph");
}

TEST_F(BackwardTest, RetainGraphDefaultsToCreateGraph) {
  const Tensor y = a * b;
  backward_retaining(y);
  recorded_grad_of(y, a);
  autograd::grad({y}, {a}, {}, /*retain_graph=*/false, /*create_graph=*/true);
  EXPECT_ERROR(y.backward(), "retain_graph");
}

TEST_F(BackwardTest, NodesThatDidNotRunKeepWhatTheySaved) {
  const Tensor branch = b * b;
  backward_into(a + branch, {a});
  branch.backward();
  EXPECT_THAT(b.grad(), Holds(6));
}

TEST_F(GradTest, ReturnsSumsAndTouchesNoLeaf) {
  const Tensor y = a * a * b;
  a.register_post_accumulate_grad_hook([](const Tensor&) { ADD_FAILURE(); });
  before(accumulator(a), [](const variable_list&) { ADD_FAILURE(); });
  const variable_list grads = autograd::grad({y}, {b, a, b});
  ASSERT_EQ(grads.size(), 3U);
  EXPECT_THAT(grads[0], Holds(4));
  EXPECT_THAT(grads[1], Holds(12));
  EXPECT_TRUE(grads[2].is_same(grads[0]));
  EXPECT_FALSE(a.grad().defined());
  EXPECT_FALSE(b.grad().defined());
  EXPECT_FALSE(grads[0].requires_grad());
}

TEST_F(GradTest, NeedsInputsThatRequireGrad) {
  EXPECT_ERROR(autograd::grad({a * b}, {}), "grad", "inputs");
  EXPECT_ERROR(grad_allowing_unused(a * b, {a, constant(1)}), "grad", "1", "require");
  EXPECT_ERROR(grad_of(a * b, Tensor()), "grad");
}

TEST_F(GradTest, InputMayBeARootOrOneResultOfSeveral) {
  const variable_list parts = leaf({1, 2, 3}).split(1);
  const Tensor y = parts[0] * 2 + parts[2] * 5;
  const variable_list grads = grad_allowing_unused(y, {y, parts[2], parts[1], parts[0]});
  EXPECT_THAT(grads[0], Holds({1}));
  EXPECT_THAT(grads[1], Holds({5}));
  EXPECT_FALSE(grads[2].defined());
  EXPECT_THAT(grads[3], Holds({2}));
}

TEST_F(GradTest, ResultIsNotOverwrittenByTheRestOfThePass) {
  const Tensor w = leaf({1, 2});
  const Tensor other = w * 5;
  const Tensor middle = -w + 1;
  const variable_list grads =
      autograd::grad({((middle + other) * constant({2, 3})).sum()}, {middle, w});
  EXPECT_THAT(grads[0], Holds({2, 3}));
  EXPECT_THAT(grads[1], Holds({8, 12}));
}

TEST_F(GradTest, TensorHooksShapeAResultWhoseNodeDoesNotRun) {
  const Tensor middle = logged(a, log, "node");
  middle.register_hook([](const Tensor& grad) { return grad * 10; });
  before(middle.grad_fn(), [&](const variable_list&) { log.emplace_back("pre"); });
  after(middle.grad_fn(), [&](const variable_list&) { log.emplace_back("post"); });
  b.register_hook([](const Tensor& grad) { return grad * 100; });
  const variable_list grads = autograd::grad({middle * b}, {middle, b});
  EXPECT_THAT(grads[0], Holds(30));
  EXPECT_THAT(grads[1], Holds(200));
  EXPECT_EQ(log, Log{});
}

TEST_F(GradTest, ResultIsFromBeforeTheHooksIfItsNodeAlsoRuns) {
  const Tensor middle = a * 1;
  middle.register_hook([](const Tensor& grad) { return grad * 10; });
  const variable_list grads = autograd::grad({middle * b}, {middle, a});
  EXPECT_THAT(grads[0], Holds(3));
  EXPECT_THAT(grads[1], Holds(30));
}

TEST_F(GradTest, InputWithoutAGradientIsAnErrorUnlessAllowed) {
  const Tensor starved = sending(b, [] { return Tensor(); });
  for (const Tensor& root : {a + 1, a + starved}) {
    EXPECT_ERROR(autograd::grad({root}, {a, b}), "grad", "1", "allow_unused");
    const variable_list grads = grad_allowing_unused(root, {a, b});
    EXPECT_THAT(grads[0], Holds(1));
    EXPECT_FALSE(grads[1].defined());
  }
}

TEST_F(GradTest, RunsNothingWhenNoInputIsReachable) {
  EXPECT_FALSE(grad_allowing_unused(logged(a, log, "a"), {b})[0].defined());
  EXPECT_EQ(log, Log{});
}

TEST_F(GradTest, DerivativesOfAnyOrder) {
  Tensor y = a * a * a * a;
  for (const double expected : {32, 48, 48, 24}) {
    y = recorded_grad_of(y, a);
    EXPECT_THAT(y, Holds(expected));
  }
}

TEST_F(GradTest, ResultIsDifferentiableInTheSeed) {
  const Tensor seed = leaf(1);
  const Tensor result = autograd::grad({a * a}, {a}, {seed}, {}, true)[0];
  EXPECT_THAT(grad_of(result, seed), Holds(4));
}

}  // namespace
}  // namespace accrue::test
