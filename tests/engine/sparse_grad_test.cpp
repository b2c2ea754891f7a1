// Accumulating row-sparse gradients, alone and with dense ones.
#include <algorithm>
#include <utility>

#include "tests/support/probes.h"

namespace accrue::test {
namespace {

class SparseGradTest : public DeviceTest {
 protected:
  void sparse_pass() const { sparse_lookup(table, rows).sum().backward(); }

  /// `hit` in the rows that are looked up, and `rest` elsewhere.
  static Tensor by_row(double hit, double rest) {
    return tensor({rest, hit, rest, hit, rest, rest, rest, hit, rest, rest})
        .unsqueeze(1)
        .expand({10, 3});
  }

  const Tensor table = random_leaf({10, 3});
  const Tensor rows = indices({7, 1, 3});
};

TEST_F(SparseGradTest, StaysSparseUntilADenseGradientArrives) {
  sparse_pass();
  sparse_pass();
  EXPECT_TRUE(table.grad().is_sparse());
  EXPECT_THAT(table.grad(), IsCloseTo(by_row(2, 0), 0));
  table.sum().backward();
  EXPECT_FALSE(table.grad().is_sparse());
  EXPECT_THAT(table.grad(), IsCloseTo(by_row(3, 1), 0));
  EXPECT_THAT(rows, Holds({7, 1, 3}));
}

TEST_F(SparseGradTest, IsAddedToADenseGradientInPlace) {
  table.sum().backward();
  const Tensor held = table.grad();
  sparse_pass();
  sparse_pass();
  EXPECT_TRUE(table.grad().is_same(held));
  EXPECT_THAT(held, IsCloseTo(by_row(3, 1), 0));
}

TEST_F(SparseGradTest, SparseGradientKeepsItsIdentity) {
  sparse_pass();
  const Tensor held = table.grad();
  sparse_pass();
  EXPECT_TRUE(table.grad().is_same(held));
}

TEST_F(SparseGradTest, EmptyLookupAddsNothing) {
  const Tensor none = zeros({0}, options(kInt64));
  sparse_lookup(table, none).sum().backward();
  EXPECT_THAT(table.grad(), IsAll(0));
  sparse_pass();
  sparse_lookup(table, none).sum().backward();
  EXPECT_THAT(table.grad(), IsCloseTo(by_row(1, 0), 0));
}

TEST_F(SparseGradTest, MixesWithDenseContributionsInAnyOrder) {
  for (const bool recorded : {false, true}) {
    std::string order = "dss";
    do {
      Tensor loss = zeros({}, options());
      for (const char kind : order)
        loss = loss + (kind == 'd' ? table : sparse_lookup(table, rows)).sum();
      table.mutable_grad().reset();
      recorded ? backward_recording(loss) : loss.backward();
      EXPECT_THAT(table.grad(), IsCloseTo(by_row(3, 1), 0)) << order;
    } while (std::next_permutation(order.begin(), order.end()));
  }
}

TEST_F(SparseGradTest, RecordedPassesMixSparseAndDense) {
  backward_recording(sparse_lookup(table, rows).sum());
  const Tensor old = table.grad();
  backward_recording(sparse_lookup(table, rows).sum());
  backward_recording(table.sum());
  backward_recording(sparse_lookup(table, rows).sum());
  EXPECT_THAT(old, IsCloseTo(by_row(1, 0), 0));
  EXPECT_THAT(table.grad(), IsCloseTo(by_row(4, 1), 0));
}

TEST_F(SparseGradTest, SharesNothingWithTheCallersIndicesOrSeed) {
  const Tensor seed = ones({3, 3}, options());
  sparse_lookup(table, rows).backward(seed);
  rows.zero_();
  seed.fill_(9);
  EXPECT_THAT(table.grad(), IsCloseTo(by_row(1, 0), 0));
  table.grad().mul_(2);
  EXPECT_THAT(seed, IsAll(9));
}

TEST_F(SparseGradTest, DoesNotChangeADenseSeed) {
  const Tensor seed = ones({10, 3}, options());
  autograd::backward({table, sparse_lookup(table, rows).sum()}, {seed, Tensor()});
  EXPECT_THAT(table.grad(), IsCloseTo(by_row(2, 1), 0));
  EXPECT_THAT(seed, IsAll(1));
}

TEST_F(SparseGradTest, AdoptsRowsThatNobodyElseHolds) {
  const void* address = nullptr;
  sending(table, [&] {
    Tensor grad = sparse_rows(10, {4}, {{1, 2, 3}});
    address = grad._values().data_ptr();
    return grad;
  }).backward();
  EXPECT_EQ(table.grad()._values().data_ptr(), address);
}

TEST_F(SparseGradTest, LeavesSentOneSparseTensorDoNotShareIt) {
  const Tensor other = random_leaf({10, 3});
  const Tensor root = zeros({}, options());
  attach_probe({table, other}, {root}, [](const variable_list&) {
    return variable_list(2, sparse_rows(10, {4}, {{1, 2, 3}}));
  });
  root.backward();
  table.grad().mul_(10);
  EXPECT_THAT(table.grad().to_dense()[4], Holds({10, 20, 30}));
  EXPECT_THAT(other.grad().to_dense()[4], Holds({1, 2, 3}));
}

TEST_F(SparseGradTest, ReachesALeafThroughOtherOperations) {
  sparse_lookup((table * 2).tanh().t().t() * 0 + table * 3, rows).sum().backward();
  EXPECT_THAT(table.grad(), IsCloseTo(by_row(3, 0), 0));
}

TEST_F(SparseGradTest, DenseSumTakesTheLeafsLayout) {
  const Warnings warnings;
  const Tensor by_column = randn({3, 10}, options()).t().requires_grad_();
  sparse_lookup(by_column, rows).sum().backward();
  by_column.sum().backward();
  EXPECT_THAT(by_column.grad(), IsCloseTo(by_row(2, 1), 0));
  EXPECT_EQ(by_column.grad().strides().vec(), (Sizes{1, 10}));
  EXPECT_EQ(warnings.messages(), Log{});
}

using SparseInPlace = DeviceTest;

TEST_F(SparseInPlace, ScalingADetachedGradientScalesTheGradient) {
  const Tensor table = leaf({{1}, {2}});
  sparse_lookup(table, indices({1, 1})).sum().backward();
  table.grad().detach().div_(4);
  EXPECT_THAT(table.grad(), Holds({{0}, {0.5}}));
}

TEST_F(SparseInPlace, ManySumsMoveTheRowsSeldomAndLeaveEarlierHandlesAlone) {
  const Tensor table = leaf({{1}, {2}});
  const auto pass = [&] {
    sparse_lookup(table, indices({1})).sum().backward();
    return table.grad()._values().data_ptr();
  };
  int moves = 0;
  const void* address = pass();
  for (int i = 1; i < 100; ++i) {
    const void* const next = pass();
    moves += std::exchange(address, next) == next ? 0 : 1;
  }
  EXPECT_EQ(moves, 7);  // Room for 2, 4, ... 128 rows.

  const Tensor earlier = table.grad().detach();
  pass();
  earlier.add_(sparse_rows(2, {0}, {{5}}));
  EXPECT_THAT(earlier, Holds({{5}, {100}}));
  EXPECT_THAT(table.grad(), Holds({{0}, {101}}));
}

TEST_F(SparseInPlace, ValuesCannotChangeBehindARecordedTensor) {
  const Tensor rows = sparse_coo_tensor(indices({{0}}), leaf({{1}}) * 2, {2, 1});
  EXPECT_ERROR(rows.values().mul_(3), "mul_", "sparse");
}

TEST_F(SparseInPlace, HalfPrecisionRowsAreScaledWithoutRounding) {
  // Each scaled row, 2^-26, is below the smallest float16.
  const Tensor rows = sparse_coo_tensor(zeros({1, 1024}, options(kInt64)),
                                        full({1024, 1}, 0x1p-13, options(kFloat16)), {1, 1});
  EXPECT_THAT(zeros({1, 1}, options(kFloat16)).add_(rows, 0x1p-13), IsAll(0x1p-16));
}

}  // namespace
}  // namespace accrue::test
