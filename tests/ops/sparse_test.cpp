// Row-sparse tensors, and the options of embedding.
#include <cstdint>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;

class Sparse : public DeviceTest {
 protected:
  /// Row 2 is listed twice.
  const Tensor rows =
      sparse_coo_tensor(indices({{2, 0, 2}}), constant({{1, 2}, {3, 4}, {5, 6}}), {4, 2});
  const Tensor dense = constant({{3, 4}, {0, 0}, {6, 8}, {0, 0}});
};

TEST_F(Sparse, RepeatedRowsAddUp) {
  EXPECT_TRUE(rows.is_sparse());
  EXPECT_THAT(rows.sizes(), ElementsAre(4, 2));
  EXPECT_EQ(rows._nnz(), 3);
  EXPECT_FALSE(rows.to_dense().is_sparse());
  EXPECT_THAT(rows.to_dense(), IsCloseTo(dense, 0));
}

TEST_F(Sparse, CoalesceSortsAndMergesIntoACopy) {
  const Tensor merged = rows.coalesce();
  EXPECT_TRUE(merged.is_coalesced());
  EXPECT_THAT(merged.indices(), Holds({{0, 2}}));
  EXPECT_THAT(merged.values(), Holds({{3, 4}, {6, 8}}));
  EXPECT_FALSE(rows.is_coalesced());
  EXPECT_THAT(rows._indices(), Holds({{2, 0, 2}}));
  EXPECT_THAT(rows._values(), Holds({{1, 2}, {3, 4}, {5, 6}}));
}

TEST_F(Sparse, MayHaveNoRows) {
  const Tensor none =
      sparse_coo_tensor(zeros({1, 0}, options(kInt64)), zeros({0, 2}, options()), {4, 2});
  EXPECT_THAT(none, IsAll(0));
  EXPECT_EQ(none.coalesce()._nnz(), 0);
  EXPECT_THAT(none + rows, IsCloseTo(dense, 0));
}

TEST_F(Sparse, StaysSparseUnlessAddedToDense) {
  for (const Tensor& doubled : {rows + rows, rows * 2, rows / 0.5, rows.sub(rows, -1),
                                rows.clone().mul_(2), rows.to(kFloat64) * 2, -rows * -2}) {
    EXPECT_TRUE(doubled.is_sparse());
    EXPECT_THAT(doubled, IsCloseTo(dense * 2, 0));
  }
  for (const Tensor& tripled : {dense.add(rows, 2), dense.clone().add_(rows, 2)}) {
    EXPECT_FALSE(tripled.is_sparse());
    EXPECT_THAT(tripled, IsCloseTo(dense * 3, 0));
  }
  EXPECT_THAT(rows.clone().zero_(), IsAll(0));
  EXPECT_THAT(rows, IsCloseTo(dense, 0));
}

TEST_F(Sparse, MayComeFirstInASum) {
  EXPECT_THAT(rows.add(dense, 2), IsCloseTo(dense * 3, 0));
  EXPECT_THAT(rows - dense, IsAll(0));
}

TEST_F(Sparse, IsDifferentiableTwice) {
  const auto squares = [](const std::vector<Tensor>& x) {
    const Tensor sparse = sparse_coo_tensor(indices({{2, 0, 2}}), x[0], {4, 2});
    return (x[1] + sparse * 2).pow(2) + sparse.to_dense() * sparse.coalesce().values().sum();
  };
  const std::vector<Tensor> inputs = {random_leaf({3, 2}, kFloat64), random_leaf({4, 2}, kFloat64)};
  EXPECT_TRUE(autograd::gradcheck(squares, inputs));
  EXPECT_TRUE(autograd::gradgradcheck(squares, inputs));
}

using Embedding = DeviceTest;

TEST_F(Embedding, PaddingRowIsReadButGetsNoGradient) {
  for (const bool sparse : {false, true}) {
    const Tensor table = leaf({{1}, {2}, {3}});
    const Tensor found = embedding(table, indices({{1, 2}, {2, 1}}), 1, false, sparse);
    EXPECT_THAT(found.flatten(), Holds({2, 3, 3, 2}));
    found.sum().backward();
    EXPECT_EQ(table.grad().is_sparse(), sparse);
    EXPECT_THAT(table.grad(), Holds({{0}, {0}, {2}}));
  }
}

TEST_F(Embedding, FrequencyScalingAveragesRepeats) {
  const Tensor table = leaf({{1}, {2}, {3}});
  embedding(table, indices({2, 0, 2, 1}), 1, true).backward(constant({{1}, {5}, {3}, {7}}));
  EXPECT_THAT(table.grad(), Holds({{5}, {0}, {2}}));
}

TEST_F(Embedding, SparseGradientDoesNotShareTheCallersIndices) {
  const Tensor table = leaf({{1}, {2}, {3}});
  const Tensor tokens = indices({2, 2});
  embedding(table, tokens, -1, false, true).sum().backward();
  tokens.zero_();
  EXPECT_THAT(table.grad(), Holds({{0}, {0}, {2}}));
}

TEST_F(Embedding, RepeatsAreSummedWide) {
  for (const bool sparse : {false, true}) {
    const Tensor table = leaf({{1}, {2}}, kFloat16);
    embedding(table, zeros({4096}, options(kInt64)), -1, false, sparse).sum().backward();
    EXPECT_THAT(table.grad(), Holds({{4096}, {0}}));
  }
}

TEST_F(Embedding, LookupsWorkOnEveryType) {
  for (const ScalarType type : {kBool, kUInt8, kInt8, kInt32, kInt64, kBFloat16}) {
    const Tensor table = constant({{0, 1}, {1, 1}}, type);
    EXPECT_THAT(embedding(table, indices({1, 0})), Holds({{1, 1}, {0, 1}}));
    EXPECT_THAT(index_select(table, 1, indices({0})), Holds({{0}, {1}}));
  }
}

}  // namespace
}  // namespace accrue::test
