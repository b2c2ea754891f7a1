// A leaf's gradient type and its preassigned gradient buffer.
#include <cmath>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class GradTypeTest : public DeviceTest {
 protected:
  static Tensor bf16_leaf(IntArrayRef sizes, ScalarType grad_type) {
    return ones(sizes, options(kBFloat16)).requires_grad_().set_grad_dtype(grad_type);
  }

  static variable_list uses(const Tensor& w, int count) {
    variable_list roots;
    for (int i = 0; i < count; ++i) roots.push_back(w.sum());
    return roots;
  }
};

// bfloat16 has 8 bits of precision, so 256 + 1 is 256.
TEST_F(GradTypeTest, SumOverPassesStallsInBFloat16ButNotInFloat32) {
  const Tensor narrow = ones({4}, options(kBFloat16)).requires_grad_();
  const Tensor wide = bf16_leaf({4}, kFloat32);
  for (int pass = 0; pass < 1000; ++pass) autograd::backward({narrow.sum(), wide.sum()});
  EXPECT_EQ(narrow.grad_dtype(), kBFloat16);
  EXPECT_EQ(narrow.grad().scalar_type(), kBFloat16);
  EXPECT_THAT(narrow.grad(), IsAll(256));
  EXPECT_EQ(wide.grad().scalar_type(), kFloat32);
  EXPECT_THAT(wide.grad(), IsAll(1000));
}

TEST_F(GradTypeTest, SumWithinAPassStallsInBFloat16ButNotInFloat32) {
  const Tensor narrow = bf16_leaf({4}, kBFloat16);
  const Tensor wide = bf16_leaf({4}, kFloat32);
  autograd::backward(uses(narrow, 300));
  autograd::backward(uses(wide, 300));
  EXPECT_THAT(narrow.grad(), IsAll(256));
  EXPECT_THAT(wide.grad(), IsAll(300));
}

TEST_F(GradTypeTest, BroadcastIsUndoneInTheGradientType) {
  const Tensor w = bf16_leaf({1}, kFloat32);
  (ones({301}, options(kBFloat16)) + w).sum().backward();
  EXPECT_THAT(w.grad(), Holds({301}));
}

TEST_F(GradTypeTest, RepeatedHalfPrecisionLookupsAreSummedInFloat32) {
  for (const bool at_source : {true, false}) {
    const AtSource mode(at_source);
    const Tensor table = ones({8, 1}, options(kFloat16)).requires_grad_();
    for (const double total : {4096, 8192}) {
      embedding(table, zeros({4096}, options(kInt64))).sum().backward();
      EXPECT_THAT(table.grad().view({8}), Holds({total, 0, 0, 0, 0, 0, 0, 0}));
    }
  }
}

TEST_F(GradTypeTest, HooksAndGradSeeTheGradientType) {
  const Tensor w = bf16_leaf({2}, kFloat32);
  ScalarType seen = kBool;
  w.register_hook([&](const Tensor& grad) { seen = grad.scalar_type(); });
  const Tensor result = autograd::grad(uses(w, 301), {w})[0];
  EXPECT_EQ(seen, kFloat32);
  EXPECT_THAT(result, IsAll(301));
  EXPECT_EQ(result.scalar_type(), kFloat32);
}

TEST_F(GradTypeTest, HoldsForSparseGradientsAndRecordedPasses) {
  const Tensor table = bf16_leaf({2, 1}, kFloat32);
  sparse_lookup(table, zeros({301}, options(kInt64))).sum().backward();
  EXPECT_EQ(table.grad().scalar_type(), kFloat32);
  backward_recording(table.sum());
  EXPECT_EQ(table.grad().scalar_type(), kFloat32);
  EXPECT_THAT(table.grad(), Holds({{302}, {1}}));
}

TEST_F(GradTypeTest, SettingItConvertsTheExistingGradient) {
  const Tensor w = bf16_leaf({2}, kBFloat16);
  (w * 256).sum().backward();
  w.set_grad_dtype(kFloat32);
  w.sum().backward();
  EXPECT_EQ(w.grad().scalar_type(), kFloat32);
  EXPECT_THAT(w.grad(), IsAll(257));
}

TEST_F(GradTypeTest, SettingItWhileAnOldGraphLivesHoldsForNewGraphs) {
  const Tensor w = bf16_leaf({2}, kBFloat16);
  const Tensor old_loss = w.sum();
  w.set_grad_dtype(kFloat32);
  autograd::backward(uses(w, 300));
  old_loss.backward();
  EXPECT_EQ(w.grad().scalar_type(), kFloat32);
  EXPECT_THAT(w.grad(), IsAll(301));
}

TEST_F(GradTypeTest, GradSeesUsesFromBeforeAndAfterItWasSet) {
  const Tensor w = bf16_leaf({2}, kBFloat16);
  const Tensor first = w.sum();
  w.set_grad_dtype(kFloat32);
  const Tensor second = w.sum() * 2;
  w.set_grad_buffer(zeros({2}, options(kFloat64)));
  EXPECT_THAT(grad_of(first + second + w.sum() * 4, w), IsAll(7));
}

TEST_F(GradTypeTest, MustBeFloatingAndOnALeaf) {
  const Tensor w = leaf({1});
  EXPECT_ERROR(w.set_grad_dtype(kInt64), "set_grad_dtype", "int64");
  EXPECT_ERROR((w * 2).set_grad_dtype(kFloat64), "set_grad_dtype", "leaf");
}

using GradBufferTest = GradTypeTest;

TEST_F(GradBufferTest, BecomesTheGradientAndItsOldContentsAreIgnored) {
  const Tensor flat = full({4}, NAN, options());
  const Tensor w = leaf({1, 2}).set_grad_buffer(flat.narrow(0, 1, 2));
  EXPECT_FALSE(w.grad().defined());
  for (int pass = 0; pass < 2; ++pass) (w * w).sum().backward();
  EXPECT_TRUE(w.grad().is_alias_of(flat));
  EXPECT_THAT(flat, Holds({NAN, 4, 8, NAN}));

  w.mutable_grad().reset();
  w.sum().backward();
  EXPECT_THAT(flat, Holds({NAN, 1, 1, NAN}));
}

TEST_F(GradBufferTest, TakesOverAnExistingGradientAndSetsItsType) {
  const Tensor w = bf16_leaf({2}, kBFloat16);
  (w * 256).sum().backward();
  const Tensor buffer = zeros({2}, options());
  w.set_grad_buffer(buffer);
  EXPECT_EQ(w.grad_dtype(), kFloat32);
  EXPECT_THAT(buffer, IsAll(256));
  w.sum().backward();
  EXPECT_THAT(buffer, IsAll(257));
}

TEST_F(GradBufferTest, TakesSparseGradients) {
  const Tensor buffer = full({3, 1}, NAN, options());
  const Tensor table = random_leaf({3, 1}).set_grad_buffer(buffer);
  for (int pass = 0; pass < 2; ++pass) sparse_lookup(table, indices({2, 2})).sum().backward();
  EXPECT_THAT(table.grad(), Holds({{0}, {0}, {4}}));
  EXPECT_THAT(buffer, Holds({{0}, {0}, {4}}));
}

TEST_F(GradBufferTest, MayBeTheSeed) {
  const Tensor buffer = constant({{1, 2}, {3, 4}});
  const Tensor w = random_leaf({2, 2}).set_grad_buffer(buffer);
  w.t().backward(buffer);
  EXPECT_THAT(w.grad(), Holds({{1, 3}, {2, 4}}));
  w.t().backward(w.grad());
  EXPECT_THAT(w.grad(), Holds({{2, 5}, {5, 8}}));
}

TEST_F(GradBufferTest, IsLeftAloneByGradAndOnceRemoved) {
  const Tensor buffer = constant({7});
  const Tensor w = leaf({1}).set_grad_buffer(buffer);
  EXPECT_THAT(grad_of(w * 2, w), Holds({2}));
  w.set_grad_buffer({});
  (w * 3).backward();
  EXPECT_THAT(w.grad(), Holds({3}));
  EXPECT_THAT(buffer, Holds({7}));
}

TEST_F(GradBufferTest, DoesNotCutTheHistoryOfARecordedPass) {
  const Tensor buffer = constant({0});
  const Tensor w = leaf({3}).set_grad_buffer(buffer);
  backward_recording(w * w);
  EXPECT_THAT(w.grad(), Holds({6}));
  EXPECT_THAT(grad_of(w.grad(), w), Holds({2}));
  w.mutable_grad().reset();
  EXPECT_FALSE(buffer.requires_grad());
}

TEST_F(GradBufferTest, MustFitTheLeaf) {
  const Tensor w = leaf({1, 2});
  EXPECT_ERROR(w.set_grad_buffer(constant({1, 2, 3})), "set_grad_buffer", "[3]", "[2]");
  EXPECT_ERROR(w.set_grad_buffer(indices({1, 2})), "set_grad_buffer", "int64");
  EXPECT_ERROR(w.set_grad_buffer(constant({1}).expand({2})), "set_grad_buffer");
  EXPECT_ERROR(w.set_grad_buffer(w.detach()), "set_grad_buffer");
  EXPECT_ERROR((w * 2).set_grad_buffer(constant({1, 2})), "set_grad_buffer", "leaf");
}

TEST_F(GradTypeTest, ManyUsesInAPassAreSummedBeforeTheyMeetAHalfPrecisionTotal) {
  for (const bool transposed : {false, true}) {
    const Tensor w = bf16_leaf({1, 1}, kBFloat16);
    for (int pass = 0; pass < 32; ++pass) {
      const Tensor factor = transposed ? w.t() : w;
      Tensor y = ones({1, 1}, options(kBFloat16));
      for (int use = 0; use < 32; ++use) y = mm(y, factor);
      y.sum().backward();
    }
    EXPECT_THAT(w.grad(), IsAll(1024));
  }
}

// The largest float16 is 65,504.
TEST_F(GradTypeTest, FormulasThatSumDoNotRoundOnTheWayToAWiderGradient) {
  const AtSource mode(false);
  const auto half_leaf = [](IntArrayRef sizes) {
    return ones(sizes, options(kFloat16)).requires_grad_().set_grad_dtype(kFloat32);
  };
  const Tensor weight = half_leaf({1, 1});
  linear(full({300, 1}, 300, options(kFloat16)), weight).backward(ones({300, 1}, options()));
  EXPECT_THAT(weight.grad(), IsAll(90000));

  const Tensor seed = full({100, 2}, 1000, options(kFloat16));
  const Tensor table = half_leaf({1, 2});
  embedding(table, zeros({100}, options(kInt64))).backward(seed);
  EXPECT_THAT(table.grad(), IsAll(100000));

  const Tensor gain = half_leaf({2});
  const Tensor shift = half_leaf({2});
  layer_norm(constant({-1, 1}, kFloat16).expand({100, 2}), {2}, gain, shift, 0).backward(seed);
  EXPECT_THAT(gain.grad(), Holds({-100000, 100000}, 1e-6));
  EXPECT_THAT(shift.grad(), IsAll(100000));
}

TEST_F(GradTypeTest, RecordedGeluGradientDoesNotOverflowHalfPrecision) {
  for (const char* form : {"none", "tanh"}) {
    const Tensor x = leaf({256, -256}, kFloat16);
    EXPECT_THAT(recorded_grad_of(gelu(x, form).sum(), x), Holds({1, 0})) << form;
  }
}

TEST_F(GradBufferTest, ZeroingReturnsToItAfterARecordedPass) {
  const Tensor buffer = constant({7});
  const Tensor w = leaf({3}).set_grad_buffer(buffer);
  backward_recording(w * w);
  optim::SGD({w}, 0.1).zero_grad(/*set_to_none=*/false);
  (w * 5).backward();
  EXPECT_THAT(buffer, Holds({5}));
}

}  // namespace
}  // namespace accrue::test
