// Version counters, and the history of views and bases that are changed in place.
#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class InPlaceTest : public DeviceTest {
 protected:
  /// The gradient of the sum of `y`, its elements weighted by 1, 10, 100 and so on.
  static Tensor weighted_grad(const Tensor& y, const Tensor& input) {
    const Tensor weights = constant({1, 10, 100, 1000}).narrow(0, 0, y.numel()).view(y.sizes());
    return autograd::grad({y}, {input}, {weights}, /*retain_graph=*/true)[0];
  }

  const Tensor w = leaf({1, 2, 3, 4});
};

using Change = void (*)(const Tensor&);
const Change kChanges[] = {
    [](const Tensor& x) { x.add_(1); },  [](const Tensor& x) { x.sub_(ones_like(x)); },
    [](const Tensor& x) { x.mul_(2); },  [](const Tensor& x) { x.div_(full_like(x, 2)); },
    [](const Tensor& x) { x.relu_(); },  [](const Tensor& x) { x.zero_(); },
    [](const Tensor& x) { x.fill_(7); }, [](const Tensor& x) { x.copy_(zeros_like(x)); },
};

TEST_F(InPlaceTest, EveryChangeRaisesTheVersionThatViewsShare) {
  for (const bool recording : {true, false}) {
    for (const Change change : kChanges) {
      const Tensor base = w * 1;
      const Tensor view = base.view({2, 2}).t();
      const Tensor detached = base.detach();
      const Tensor copy = base.clone();
      const std::int64_t version = base._version();
      const AutoGradMode mode(recording);
      change(view);
      EXPECT_GT(base._version(), version);
      EXPECT_EQ(view._version(), base._version());
      EXPECT_EQ(detached._version(), base._version());
      EXPECT_EQ(copy._version(), 0);
    }
  }
}

TEST_F(InPlaceTest, ChangedSavedTensorIsAnErrorInBackwardThatGivesBothVersions) {
  const Tensor factor = constant({1, 1, 1, 1});
  for (int i = 0; i < 5; ++i) factor.add_(1);
  const Tensor loss = (w * factor).sum();
  for (int i = 0; i < 2; ++i) factor[0].add_(1);
  EXPECT_ERROR(loss.backward(), "MulBackward0", "[4]", "in place", "5", "7");
}

TEST_F(InPlaceTest, ChangeIsNoticedInSavedResultsLeavesAndIndices) {
  const Tensor result = w.exp();
  result.detach().zero_();
  EXPECT_ERROR(result.sum().backward(), "ExpBackward0", "in place");

  const Tensor rows = indices({0});
  const Tensor looked_up = embedding(w.view({2, 2}), rows);
  rows.fill_(1);
  EXPECT_ERROR(looked_up.sum().backward(), "EmbeddingBackward0", "in place");

  const Tensor square = w * w;
  const NoGradGuard optimizer_step;
  w.sub_(1);
  EXPECT_ERROR(square.backward(ones_like(w)), "MulBackward0", "in place");
}

TEST_F(InPlaceTest, ChangeToATensorThatNoGradientNeedsIsHarmless) {
  const Tensor x = w * 1;
  const Tensor y = x * constant({5, 6, 7, 8});
  x.zero_();
  EXPECT_THAT(grad_of(y.sum(), w), Holds({5, 6, 7, 8}));
}

TEST_F(InPlaceTest, LeafOrItsViewCannotChangeWhileRecording) {
  for (const Change change : kChanges) {
    EXPECT_ERROR(change(w), "leaf");
    EXPECT_ERROR(change(w.view({2, 2})[0]), "leaf");
  }
  EXPECT_THAT(w, Holds({1, 2, 3, 4}));
  EXPECT_EQ(w._version(), 0);
  const NoGradGuard optimizer_step;
  w[0].fill_(9);
  EXPECT_THAT(w, Holds({9, 2, 3, 4}));
  EXPECT_TRUE(w.is_leaf());
}

TEST_F(InPlaceTest, ViewThatIsItselfALeafCannotChange) {
  const Tensor view = zeros({4}, options()).view({2, 2}).requires_grad_();
  EXPECT_ERROR(view.add_(1), "leaf");
  EXPECT_ERROR(view[0].add_(1), "leaf");
  (view[1] * 3).sum().backward();
  EXPECT_THAT(view.grad(), Holds({{0, 0}, {3, 3}}));
}

TEST_F(InPlaceTest, ResultOfSplitOrChunkOrItsViewCannotChange) {
  const Tensor base = w * 1;
  EXPECT_ERROR(base.split(2)[0].mul_(2), "mul_", "split");
  EXPECT_ERROR(base.chunk(2)[1][0].zero_(), "zero_");
  EXPECT_THAT(base, Holds({1, 2, 3, 4}));
}

TEST_F(InPlaceTest, OverlappingMemoryCannotChange) {
  const Tensor base = w * 1;
  EXPECT_ERROR(base.expand({2, 4}).add_(1), "add_");
  const NoGradGuard even_so;
  EXPECT_ERROR(base.expand({2, 4}).mul_(2), "mul_");
  EXPECT_THAT(base, Holds({1, 2, 3, 4}));
}

TEST_F(InPlaceTest, ChangeExtendsTheHistoryAndLeavesEarlierUsesAlone) {
  const Tensor y = w * 1;
  const Tensor earlier = y + 1;
  y.mul_(w).add_(w);
  EXPECT_THAT(weighted_grad(y, w), Holds({3, 50, 700, 9000}));
  EXPECT_THAT(weighted_grad(earlier, w), Holds({1, 10, 100, 1000}));
}

TEST_F(InPlaceTest, TensorMayBeItsOwnOperand) {
  const Tensor y = w * 1;
  y.add_(y);
  y.copy_(y);
  EXPECT_THAT(weighted_grad(y, w), Holds({2, 20, 200, 2000}));
  y[0].add_(y[3]);
  EXPECT_THAT(weighted_grad(y, w), Holds({2, 20, 200, 2002}));
}

TEST_F(InPlaceTest, ChangeToAViewReachesTheBaseAndItsOtherViews) {
  const Tensor base = w * 1;
  const Tensor overlapping = base.narrow(0, 1, 2);
  const Tensor changed = base.view({2, 2}).t()[0];
  changed.mul_(3);
  EXPECT_THAT(weighted_grad(base, w), Holds({3, 10, 300, 1000}));
  EXPECT_THAT(weighted_grad(overlapping, w), Holds({0, 1, 30, 0}));
  EXPECT_THAT(weighted_grad(changed, w), Holds({3, 0, 30, 0}));
}

TEST_F(InPlaceTest, ChangeToTheBaseReachesItsViews) {
  const Tensor base = w * 1;
  const Tensor strided = base.slice(0, 1, 4, 2);
  const Tensor expanded = base[2].expand({3});
  base.mul_(w);
  EXPECT_THAT(weighted_grad(strided, w), Holds({0, 4, 0, 80}));
  EXPECT_THAT(weighted_grad(expanded, w), Holds({0, 0, 666, 0}));
}

TEST_F(InPlaceTest, ResultOfSplitFollowsItsBaseOrRefuses) {
  const Tensor base = w * 1;
  const variable_list parts = base.split(2);
  base.mul_(3);
  try {
    EXPECT_THAT(weighted_grad(parts[1], w), Holds({0, 0, 3, 30}));
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("split"));
  }
}

TEST_F(InPlaceTest, OverwrittenElementsGetNoGradient) {
  const Tensor base = w * 1;
  const Tensor value = leaf(5);
  base[0].zero_();
  base.narrow(0, 2, 2).fill_(value);
  EXPECT_THAT(weighted_grad(base, w), Holds({0, 10, 0, 0}));
  EXPECT_THAT(weighted_grad(base, value), Holds(1100));
}

TEST_F(InPlaceTest, WritingIntoAConstantGivesItAndItsViewsAHistory) {
  const Tensor base = zeros({2, 2}, options());
  const Tensor column = base.select(1, 1);
  base[1] = w.narrow(0, 0, 2) * 2;
  EXPECT_FALSE(base.is_leaf());
  EXPECT_TRUE(column.requires_grad());
  EXPECT_THAT(weighted_grad(base, w), Holds({200, 2000, 0, 0}));
  EXPECT_THAT(weighted_grad(column, w), Holds({0, 20, 0, 0}));
}

TEST_F(InPlaceTest, BaseMayHaveAnOffsetGapsAndAnyOrder) {
  const Tensor base = zeros({3, 5}, options()).t().slice(0, 1, 5, 2).narrow(1, 1, 2).detach();
  const Tensor row = base[1];
  base.copy_(w.view({2, 2}));
  base.select(1, 0).mul_(3);
  EXPECT_THAT(weighted_grad(base, w), Holds({3, 10, 300, 1000}));
  EXPECT_THAT(weighted_grad(row, w), Holds({0, 0, 3, 10}));
}

TEST_F(InPlaceTest, ViewKeepsItsBaseAlive) {
  const Tensor view = (w * 2).narrow(0, 1, 2);
  view.mul_(3);
  EXPECT_THAT(weighted_grad(view, w), Holds({0, 6, 60, 0}));
}

TEST_F(InPlaceTest, ViewOfALeafSurvivesAnOptimizerStep) {
  const Tensor view = w.narrow(0, 2, 2);
  w.detach().add_(1);
  EXPECT_THAT(weighted_grad(view * view, w), Holds({0, 0, 8, 100}));
}

TEST_F(InPlaceTest, ViewMadeWithoutRecordingCannotSilentlyCutTheBasesHistory) {
  const Tensor base = w * 1;
  const Tensor view = [&] {
    const NoGradGuard no_grad;
    return base[0];
  }();
  EXPECT_ERROR(view.mul_(3), "mul_");
  EXPECT_THAT(base, Holds({1, 2, 3, 4}));
}

TEST_F(InPlaceTest, ResultThatOnlyHappensToBeAViewMayChange) {
  Tensor features;
  {
    const NoGradGuard frozen;
    features = matmul(constant({{{1}}, {{2}}}), constant({{1, 2}}));
  }
  features.mul_(w.view({2, 1, 2}));
  EXPECT_THAT(weighted_grad(features, w), Holds({1, 20, 200, 4000}));
}

TEST_F(InPlaceTest, ChangedViewsHaveSecondDerivatives) {
  const Tensor base = w * w;
  base.narrow(0, 0, 2).mul_(w.narrow(0, 2, 2));
  // w0^2 w2 + w1^2 w3 + w2^2 + w3^2.
  const Tensor first = recorded_grad_of(base.sum(), w);
  EXPECT_THAT(first, Holds({6, 16, 7, 12}));
  EXPECT_THAT(grad_of(first.sum(), w), Holds({8, 12, 4, 6}));
}

TEST_F(InPlaceTest, GradientFlowingThroughAChangedViewIsNotOverwritten) {
  const Tensor base = w * 1;
  base[0].mul_(5);
  const Tensor other = leaf({0, 0, 0, 0});
  const Tensor seed = constant({1, 2, 3, 4});
  (other * 1 + base).backward(seed);
  EXPECT_THAT(w.grad(), Holds({5, 2, 3, 4}));
  EXPECT_THAT(other.grad(), Holds({1, 2, 3, 4}));
  EXPECT_THAT(seed, Holds({1, 2, 3, 4}));
}

TEST_F(InPlaceTest, SetDataOnASavedLeafIsAnErrorInBackward) {
  const Tensor loss = (w * w).sum();
  w.set_data(constant({5, 6, 7, 8}));
  EXPECT_ERROR(loss.backward(), "MulBackward0", "set_data");
}

TEST_F(InPlaceTest, SetDataPartsABaseFromItsViews) {
  const Tensor base = zeros({8}, options());
  const Tensor written = base.narrow(0, 4, 4);
  const Tensor read = base[0];
  base.set_data(zeros({4}, options()));
  EXPECT_ERROR(written.add_(w), "add_", "set_data");
  EXPECT_ERROR(written.t().add_(w), "add_", "set_data");
  EXPECT_FALSE(base.requires_grad());
  base.add_(w);
  EXPECT_FALSE(read.requires_grad());
}

TEST_F(InPlaceTest, SetDataKeepsHooksAndServesNewGraphsOfAnotherShape) {
  w.register_hook([](const Tensor& grad) { return grad * 10; });
  const Tensor old_loss = (w * w).sum();
  w.set_data(constant({5, 6}, kFloat64));
  (w * w).sum().backward();
  EXPECT_THAT(w.grad(), Holds({100, 120}));
  EXPECT_EQ(w.grad().scalar_type(), kFloat64);
  EXPECT_THROW(old_loss.backward(), Error);
}

TEST_F(InPlaceTest, OverlappingSourceIsReadAsItWasBefore) {
  const Tensor x = constant({1, 2, 3, 4});
  x.narrow(0, 1, 3).add_(x.narrow(0, 0, 3));
  EXPECT_THAT(x, Holds({1, 3, 5, 7}));
  x.narrow(0, 1, 3).copy_(x.narrow(0, 0, 3));
  EXPECT_THAT(x, Holds({1, 1, 3, 5}));
}

}  // namespace
}  // namespace accrue::test
