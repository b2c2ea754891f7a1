// AccumulateGrad: its life, when it adopts or copies, and the layout of grad().
#include <utility>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

using autograd::impl::try_get_grad_accumulator;

class AccumulateGradTest : public DeviceTest {
 protected:
  /// Sends `w` a gradient that nobody else holds, and says whether it became `w.grad()`.
  static bool adopts(const Tensor& w, const std::function<Tensor()>& make) {
    const void* address = nullptr;
    sending(w, [&] {
      Tensor grad = make();
      address = grad.data_ptr();
      return grad;
    }).backward();
    return w.grad().data_ptr() == address;
  }

  static Tensor strided_ones(IntArrayRef sizes, IntArrayRef strides) {
    return empty_strided(sizes, strides, options()).fill_(1);
  }
};

TEST_F(AccumulateGradTest, LeafHasOneNodeForAsLongAsAGraphUsesIt) {
  const Tensor w = leaf({1});
  EXPECT_FALSE(try_get_grad_accumulator(w));
  Tensor first = w * 2;
  Tensor second = w + 1;
  EXPECT_EQ(first.grad_fn()->next_edge(0), second.grad_fn()->next_edge(0));
  EXPECT_EQ(first.grad_fn()->next_edge(0).function, try_get_grad_accumulator(w));
  EXPECT_EQ(accumulator(w)->num_inputs(), 1U);
  EXPECT_EQ(accumulator(w)->num_outputs(), 0U);
  EXPECT_THAT(accumulator(w)->name(), HasSubstr("AccumulateGrad"));
  first.reset();
  EXPECT_TRUE(try_get_grad_accumulator(w));
  second.reset();
  EXPECT_FALSE(try_get_grad_accumulator(w));
  EXPECT_FALSE(accumulator(constant({1})));
}

TEST_F(AccumulateGradTest, NodeKeepsItsLeafAlive) {
  const Tensor y = leaf({1, 2}) * 3;
  y.sum().backward();
  const auto* node =
      dynamic_cast<autograd::AccumulateGrad*>(y.grad_fn()->next_edge(0).function.get());
  ASSERT_NE(node, nullptr);
  EXPECT_THAT(node->variable.grad(), Holds({3, 3}));
}

TEST_F(AccumulateGradTest, MayBeCalledDirectly) {
  const NoGradGuard as_in_backward;
  const Tensor w = leaf({1, 2});
  const auto node = autograd::make_node<autograd::AccumulateGrad>(w);
  const Tensor kept = constant({1, 2});
  EXPECT_TRUE(node->apply({kept}).empty());
  (*node)({constant({10, 20})});
  EXPECT_THAT(w.grad(), Holds({11, 22}));
  EXPECT_THAT(kept, Holds({1, 2}));
  EXPECT_ERROR(node->apply({kept, kept}), "AccumulateGrad", "2");
  EXPECT_ERROR(node->apply({constant({1, 2, 3})}), "[3]", "[2]");
  EXPECT_THAT(w.grad(), Holds({11, 22}));
}

TEST_F(AccumulateGradTest, RunsOncePerPassOnTheSumOfAllContributions) {
  const Tensor w = leaf({1});
  const Tensor loss = w * 2 + w * 3 + w;
  variable_list seen;
  before(accumulator(w), [&](const variable_list& grads) { seen.push_back(grads[0]); });
  loss.backward();
  ASSERT_EQ(seen.size(), 1U);
  EXPECT_THAT(seen[0], Holds({6}));
}

TEST_F(AccumulateGradTest, UndefinedGradientLeavesGradAlone) {
  const Tensor w = leaf({1});
  sending(w, [] { return Tensor(); }).backward();
  EXPECT_FALSE(w.grad().defined());
  (w * 2).backward();
  sending(w, [] { return Tensor(); }).backward();
  EXPECT_THAT(w.grad(), Holds({2}));
}

TEST_F(AccumulateGradTest, LeafFrozenAfterTheForwardPassGetsNothing) {
  const Tensor w = leaf({{1}});
  const Tensor loss = w * 2 + mm(constant({{3}}), w);
  w.requires_grad_(false);
  loss.backward();
  EXPECT_FALSE(w.grad().defined());
}

TEST_F(AccumulateGradTest, LeafThatGainedAHistoryIsAnError) {
  const Tensor w = leaf({1});
  const Tensor loss = w * 2;
  w.requires_grad_(false);
  w.add_(leaf({1}));
  EXPECT_ERROR(loss.backward(), "AccumulateGrad", "leaf");
}

TEST_F(AccumulateGradTest, AdoptsAGradientThatNobodyElseHolds) {
  const Tensor w = leaf({1, 2});
  EXPECT_TRUE(adopts(w, [] { return constant({3, 4}); }));
  EXPECT_THAT(w.grad(), Holds({3, 4}));
}

TEST_F(AccumulateGradTest, AdoptsAViewOfMemoryThatNobodyElseHolds) {
  const Tensor w = leaf({{1, 2}});
  EXPECT_TRUE(adopts(w, [] { return constant({3, 4}).view({1, 2}); }));
  EXPECT_THAT(w.grad(), Holds({{3, 4}}));
}

TEST_F(AccumulateGradTest, AdoptsDespiteAPostHook) {
  const Tensor w = leaf({1, 2});
  const NodePtr node = accumulator(w);
  after(node, [](const variable_list&) {});
  EXPECT_TRUE(adopts(w, [] { return constant({3, 4}); }));
}

TEST_F(AccumulateGradTest, AdoptedGradientLosesItsHistory) {
  const Tensor w = leaf({1, 2});
  const Tensor other = leaf({3, 4});
  Tensor with_history = other * 2;
  sending(w, [&] { return std::move(with_history); }).backward();
  EXPECT_THAT(w.grad(), Holds({6, 8}));
  EXPECT_FALSE(w.grad().requires_grad());
}

TEST_F(AccumulateGradTest, CopiesASeedThatTheCallerKeeps) {
  const Tensor seed = constant({1, 2});
  for (const bool through_view : {false, true}) {
    const Tensor w = leaf({0, 0});
    for (int pass = 0; pass < 2; ++pass) (through_view ? w.view({2}) : w).backward(seed);
    EXPECT_THAT(w.grad(), Holds({2, 4}));
    EXPECT_THAT(seed, Holds({1, 2}));
  }
}

TEST_F(AccumulateGradTest, CopiesAGradientThatAHookKeeps) {
  const Tensor w = leaf({1, 2});
  Tensor kept;
  w.register_hook([&](const Tensor& grad) { kept = kept.defined() ? kept : grad; });
  for (int pass = 0; pass < 2; ++pass) (w * 3).sum().backward();
  EXPECT_THAT(w.grad(), Holds({6, 6}));
  EXPECT_THAT(kept, Holds({3, 3}));
}

TEST_F(AccumulateGradTest, LeavesSentOneTensorDoNotShareAGradient) {
  for (const bool through_views : {false, true}) {
    const Tensor x = leaf({1, 2});
    const Tensor y = leaf({3, 4});
    for (int pass = 0; pass < 2; ++pass) {
      ((through_views ? x.view({2}) + y.view({2}) : x + y) * constant({2, 2})).sum().backward();
    }
    EXPECT_THAT(x.grad(), Holds({4, 4}));
    EXPECT_THAT(y.grad(), Holds({4, 4}));
  }
}

TEST_F(AccumulateGradTest, LaterSumsReachNeitherAnotherLeafNorTheSeed) {
  const Tensor a = random_leaf({4});
  const Tensor b = random_leaf({4});
  const Tensor seed = ones({2, 2}, options());
  (a.view({2, 2}) + b.view({2, 2})).backward(seed);
  (10 * a).sum().backward();
  EXPECT_THAT(a.grad(), IsAll(11));
  EXPECT_THAT(b.grad(), IsAll(1));
  EXPECT_THAT(seed, IsAll(1));
}

TEST_F(AccumulateGradTest, LeavesSentPartsOfOneGradientDoNotShareMemory) {
  const Tensor a = leaf({1});
  const Tensor b = leaf({2, 3});
  (cat({a, b}) * constant({4, 5, 6})).sum().backward();
  EXPECT_FALSE(a.grad().is_alias_of(b.grad()));
  EXPECT_THAT(a.grad(), Holds({4}));
  EXPECT_THAT(b.grad(), Holds({5, 6}));
}

TEST(AccumulateGradOnHost, NeverAdoptsTheCallersOwnMemory) {
  float memory[] = {1, 2};
  const Tensor w = zeros({2}, requires_grad());
  for (int pass = 0; pass < 2; ++pass) {
    sending(w, [&] { return from_blob(memory, {2}, [](void*) {}); }).backward();
  }
  EXPECT_THAT(w.grad(), Holds({2, 4}));
  EXPECT_THAT(from_blob(memory, {2}), Holds({1, 2}));
}

TEST_F(AccumulateGradTest, FirstGradientKeepsItsHistoryWhenThePassIsRecorded) {
  const Tensor w = leaf({2});
  backward_recording(w * w * w);
  EXPECT_THAT(w.grad(), Holds({12}));
  EXPECT_THAT(grad_of(std::exchange(w.mutable_grad(), {}), w), Holds({12}));
}

TEST_F(AccumulateGradTest, RecordedPassCopiesTheSeedAndStaysAttachedToIt) {
  const Tensor w = leaf({0, 0});
  const Tensor seed = leaf({1, 2});
  backward_recording(w, seed);
  EXPECT_FALSE(w.grad().is_alias_of(seed));
  EXPECT_THAT(grad_of((w.grad() * 3).sum(), seed), Holds({3, 3}));
}

TEST_F(AccumulateGradTest, GradientTakesTheStridesOfADenseLeaf) {
  const Tensor w = strided_ones({2, 3}, {1, 2}).requires_grad_();
  const Tensor seed = constant({{1, 2, 3}, {4, 5, 6}});
  EXPECT_FALSE(adopts(w, [&] { return seed.clone(); }));
  EXPECT_THAT(w.grad(), Holds({{1, 2, 3}, {4, 5, 6}}));
  EXPECT_EQ(w.grad().strides().vec(), (Sizes{1, 2}));

  const void* address = w.grad().data_ptr();
  w.backward(seed);
  EXPECT_THAT(w.grad(), Holds({{2, 4, 6}, {8, 10, 12}}));
  EXPECT_EQ(w.grad().data_ptr(), address);

  w.mutable_grad().reset();
  backward_recording(w, seed);
  EXPECT_EQ(w.grad().strides().vec(), (Sizes{1, 2}));
}

TEST_F(AccumulateGradTest, StridesOfSizeOneDimensionsDoNotMatter) {
  const Warnings warnings;
  const Tensor w = strided_ones({4, 3, 1, 1}, {3, 1, 3, 3}).requires_grad_();
  const auto make = [] { return strided_ones({4, 3, 1, 1}, {3, 1, 1, 1}); };
  EXPECT_TRUE(adopts(w, make));
  sending(w, make).backward();
  EXPECT_THAT(w.grad(), IsAll(2));
  EXPECT_EQ(warnings.messages(), Log{});
}

TEST_F(AccumulateGradTest, GradientNeverHasAZeroStride) {
  const Tensor w = random_leaf({1, 2});
  sending(w, [] { return strided_ones({1, 2}, {0, 1}); }).backward();
  EXPECT_NE(w.grad().stride(0), 0);
  const Tensor summed = random_leaf({3});
  summed.sum().backward();
  EXPECT_EQ(summed.grad().stride(0), 1);
}

TEST_F(AccumulateGradTest, GradientOfALeafWithGapsOrOverlapsIsRowMajor) {
  for (const Sizes& strides : {Sizes{1, 4}, Sizes{0, 1}}) {
    const Tensor w = empty_strided({2, 3}, strides, options()).requires_grad_();
    sending(w, [] { return constant({{1, 4}, {2, 5}, {3, 6}}).t(); }).backward();
    EXPECT_THAT(w.grad(), Holds({{1, 2, 3}, {4, 5, 6}}));
    EXPECT_EQ(w.grad().strides().vec(), (Sizes{3, 1}));
  }
}

TEST_F(AccumulateGradTest, ExistingGradientKeepsItsIdentityWhoeverHoldsIt) {
  const Tensor w = leaf({1, 2});
  (w * 2).sum().backward();
  const Tensor held = w.mutable_grad();  // NOLINT(*-copy-initialization)
  const std::int64_t version = held._version();
  (w * 3).sum().backward();
  EXPECT_TRUE(w.grad().is_same(held));
  EXPECT_THAT(held, Holds({5, 5}));
  EXPECT_GT(held._version(), version);
}

TEST_F(AccumulateGradTest, RecordedPassReplacesTheGradientAndKeepsTheOldValue) {
  const Tensor w = leaf({3});
  (w * 2).backward();
  const Tensor old = w.mutable_grad();  // NOLINT(*-copy-initialization)
  backward_recording(w * w);
  EXPECT_THAT(old, Holds({2}));
  EXPECT_THAT(w.grad(), Holds({8}));
  EXPECT_THAT(grad_of(std::exchange(w.mutable_grad(), {}), w), Holds({2}));
}

TEST_F(AccumulateGradTest, RecordedBackwardWarnsOfACycleButGradDoesNot) {
  const Warnings warnings;
  const Tensor w = leaf({3});
  recorded_grad_of(w * w, w);
  EXPECT_EQ(warnings.messages(), Log{});
  (w * w).backward({}, {}, /*create_graph=*/true);
  w.mutable_grad().reset();
  ASSERT_EQ(warnings.messages().size(), 1U);
  EXPECT_THAT(warnings.messages()[0], HasSubstr("create_graph"));
}

TEST_F(AccumulateGradTest, GradientInAnotherLayoutDrawsAWarningAndIsNotRepaired) {
  const Warnings warnings;
  const Tensor w = random_leaf({2, 3});
  w.mutable_grad() = strided_ones({2, 3}, {1, 2});
  w.backward(constant({{1, 2, 3}, {4, 5, 6}}));
  EXPECT_THAT(w.grad(), Holds({{2, 3, 4}, {5, 6, 7}}));
  EXPECT_EQ(w.grad().strides().vec(), (Sizes{1, 2}));
  ASSERT_EQ(warnings.messages().size(), 1U);
  EXPECT_THAT(warnings.messages()[0], HasSubstr("[1, 2]"));

  set_warn_always(false);
  for (int pass = 0; pass < 3; ++pass) w.sum().backward();
  EXPECT_LE(warnings.messages().size(), 2U);
}

TEST_F(AccumulateGradTest, AssignedGradientThatDoesNotFitIsAnError) {
  const Tensor w = leaf({{1, 2}, {3, 4}});
  const Tensor x = constant({{1, 1}});
  for (const Tensor& unfit :
       {zeros({3, 2, 2}, options()), zeros({2}, options()), zeros({2}, options()).expand({2, 2})}) {
    w.mutable_grad() = unfit;
    EXPECT_ERROR((w * w).sum().backward(), "[2, 2]");
    EXPECT_ERROR(mm(x, w).sum().backward(), "[2, 2]");
    EXPECT_THAT(unfit, IsAll(0));
  }
}

TEST_F(AccumulateGradTest, EmptyAndScalarLeavesAccumulate) {
  const Tensor none = random_leaf({0, 3});
  const Tensor scalar = leaf(2);
  for (int pass = 0; pass < 2; ++pass) ((none * scalar).sum() + scalar * 3).backward();
  EXPECT_EQ(none.grad().sizes().vec(), (Sizes{0, 3}));
  EXPECT_THAT(scalar.grad(), Holds(6));
}

}  // namespace
}  // namespace accrue::test
