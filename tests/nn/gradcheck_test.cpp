// gradcheck accepts right derivatives and catches wrong ones.
#include <cmath>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using autograd::AutogradContext;
using autograd::gradcheck;
using autograd::gradgradcheck;
using autograd::variable_list;

using Formula = Tensor (*)(const Tensor& grad, const Tensor& x);

/// x * x, with a backward of the test's choosing.
struct Square : autograd::Function<Square> {
  static inline Formula formula;

  static Tensor forward(AutogradContext* ctx, const Tensor& x) {
    ctx->save_for_backward({x});
    return x * x;
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    return {formula(grads[0], ctx->get_saved_variables()[0])};
  }
};

auto square(Formula formula) {
  Square::formula = formula;
  return [](const variable_list& in) { return Square::apply(in.back()); };
}

Tensor product(const variable_list& in) { return in[0].sin() * in[1]; }

class Gradcheck : public DeviceTest {
 protected:
  const Tensor x = leaf({{1, 2}, {3, 4}}, kFloat64);
};

TEST_F(Gradcheck, NamesTheInputTheElementsAndBothValues) {
  const auto wrong = square([](const Tensor& g, const Tensor& v) { return g * 2 * v * (v != 3); });
  EXPECT_ERROR(gradcheck(wrong, {constant({1}), x}), "gradcheck", "the output at [1, 0]",
               "input 1 at [1, 0]", "is 0 by backward", "but 6 by finite");
}

TEST_F(Gradcheck, CatchesMissingNanAndNonlinearGradients) {
  using T = const Tensor&;
  EXPECT_TRUE(gradcheck(square([](T g, T v) { return g * 2 * v; }), {x}));
  EXPECT_ERROR(gradcheck(square([](T, T) { return Tensor(); }), {x}), "is 0 by backward");
  EXPECT_ERROR(gradcheck(square([](T g, T) { return g * NAN; }), {x}), "nan by backward");
  EXPECT_ERROR(gradcheck(square([](T g, T v) { return g * g * 2 * v; }), {x}), "by backward");
  EXPECT_ERROR(gradcheck([](const variable_list& in) { return in[0].detach(); }, {x}),
               "is 0 by backward");
  const auto jump = [](const variable_list& in) { return where(in[0] > 1, INFINITY, in[0]); };
  EXPECT_ERROR(gradcheck(jump, {leaf(1, kFloat64)}), "inf by finite");
}

TEST_F(Gradcheck, SecondOrderCatchesABackwardThatIsNotDifferentiable) {
  using T = const Tensor&;
  EXPECT_TRUE(gradgradcheck(square([](T g, T v) { return g * 2 * v; }), {x}));
  EXPECT_TRUE(gradcheck(square([](T g, T v) { return g * 2 * v.detach(); }), {x}));
  EXPECT_ERROR(gradgradcheck(square([](T g, T v) { return g * 2 * v.detach(); }), {x}),
               "gradgradcheck", "the gradient of input 0", "by input 0");
  EXPECT_ERROR(gradgradcheck(square([](T g, T v) { return g.detach() * 2 * v; }), {x}),
               "by the output's gradient");
  EXPECT_ERROR(gradgradcheck(square([](T g, T v) { return g * v; }), {x}), "the output at");
}

TEST_F(Gradcheck, TreatsAliasedAndDerivedInputsAsIndependent) {
  const Tensor gapped = randn({2, 4}, options(kFloat64)).slice(1, 1, 4, 2).requires_grad_();
  for (const Tensor& other : {x, x.t(), x * 2, x.detach(), x[0].expand({2, 2}), gapped}) {
    EXPECT_TRUE(gradgradcheck(product, {x, other}));
  }
}

TEST_F(Gradcheck, KeepsTheLayoutOfInputs) {
  const auto identity = [](const variable_list& in) {
    EXPECT_THAT(in[0].strides(), ::testing::ElementsAre(1, 2));
    return in[0];
  };
  EXPECT_TRUE(gradgradcheck(identity, {x.t()}));
}

TEST_F(Gradcheck, ReachesLeavesThatTheFunctionCaptures) {
  EXPECT_TRUE(gradcheck([&](const variable_list&) { return x * x; }, {x}));
  EXPECT_ERROR(gradcheck([&](const variable_list&) { return x * x.detach(); }, {x}), "by backward");
  const Tensor y = x * 2;
  EXPECT_ERROR(gradcheck([&](const variable_list&) { return y * y; }, {y}), "from its argument");
}

TEST_F(Gradcheck, AcceptsSparseGradientsAndEmptyInputs) {
  const auto lookup = [](const variable_list& in) {
    return embedding(in[0], in[1], -1, false, true).sin();
  };
  EXPECT_TRUE(gradcheck(lookup, {x, indices({1, 1, 0})}));
  EXPECT_TRUE(gradgradcheck(product, {random_leaf({0, 2}, kFloat64), leaf(1, kFloat64)}));
}

TEST_F(Gradcheck, LeavesInputsAndGradientsAsTheyWere) {
  const Tensor before = x * x;
  const Tensor kept = x * 3;
  kept.retain_grad();
  const NoGradGuard no_grad;
  EXPECT_TRUE(gradgradcheck(product, {x, kept}));
  const auto refuses_changes = [](const variable_list& in) {
    if (in[0].sum().item<double>() != 10) throw Error("changed");
    return in[0];
  };
  EXPECT_ERROR(gradcheck(refuses_changes, {x}), "changed");
  EXPECT_THAT(x, Holds({{1, 2}, {3, 4}}));
  EXPECT_FALSE(x.grad().defined());
  EXPECT_FALSE(kept.grad().defined());
  before.backward(ones_like(x));
  EXPECT_THAT(x.grad(), Holds({{2, 4}, {6, 8}}));
}

TEST_F(Gradcheck, RefusesWhatItCannotCheck) {
  EXPECT_ERROR(gradcheck(product, {x, leaf({1})}), "input 1", "float32", "float64");
  EXPECT_ERROR(gradcheck(product, {x.detach(), x.detach()}), "nothing to check");
  EXPECT_ERROR(gradcheck(product, {x, x}, {.eps = 0}), "eps");
  EXPECT_ERROR(gradcheck([](const variable_list& in) { return in[0] > 0; }, {x}), "bool");
}

}  // namespace
}  // namespace accrue::test
