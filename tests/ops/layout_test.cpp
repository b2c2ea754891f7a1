// Which results share memory, and their strides.
#include <cstdint>
#include <vector>

#include "tests/ops/reference.h"
#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

class Layout : public DeviceTest {
 protected:
  void expect_view(const Tensor& view, const Sizes& sizes, const Sizes& strides,
                   std::int64_t offset = 0) const {
    EXPECT_EQ(view.sizes().vec(), sizes);
    EXPECT_EQ(view.strides().vec(), strides);
    EXPECT_EQ(view.storage_offset(), offset);
    EXPECT_TRUE(view.is_alias_of(x));
  }

  void expect_copy(const Tensor& copy, const Sizes& strides) const {
    EXPECT_EQ(copy.strides().vec(), strides);
    EXPECT_FALSE(copy.is_alias_of(x));
  }

  const Tensor x = arange(24, options()).view({2, 3, 4});
};

TEST_F(Layout, ViewsOnlyChangeGeometry) {
  expect_view(x.view({6, -1}), {6, 4}, {4, 1});
  expect_view(x.flatten(1), {2, 12}, {12, 1});
  expect_view(x.transpose(0, 2), {4, 3, 2}, {1, 4, 12});
  expect_view(x.permute({1, 2, 0}), {3, 4, 2}, {4, 1, 12});
  expect_view(x[1].t(), {4, 3}, {1, 4}, 12);
  expect_view(x.select(2, -1), {2, 3}, {12, 4}, 3);
  expect_view(x.slice(2, 1, 4, 2), {2, 3, 2}, {12, 4, 2}, 1);
  expect_view(x.narrow(1, 1, 2), {2, 2, 4}, {12, 4, 1}, 4);
  expect_view(x.narrow(1, 2, 1).expand({5, 2, 7, 4}), {5, 2, 7, 4}, {0, 12, 0, 1}, 8);
  expect_view(x.narrow(1, 2, 1).squeeze(), {2, 4}, {12, 1}, 8);
  expect_view(x.unsqueeze(1), {2, 1, 3, 4}, {12, 12, 4, 1});
  expect_view(x.unsqueeze(-1), {2, 3, 4, 1}, {12, 4, 1, 1});
  expect_view(x.split(3, 2)[1], {2, 3, 1}, {12, 4, 1}, 3);
  expect_view(x.chunk(2, 1)[1], {2, 1, 4}, {12, 4, 1}, 8);
  expect_view(x[1].detach(), {3, 4}, {4, 1}, 12);
}

TEST_F(Layout, ReshapeCopiesOnlyIfItMust) {
  expect_view(x.slice(2, 0, 4, 2).reshape({12}), {12}, {2});
  expect_view(x.narrow(2, 1, 3).reshape({6, 3}), {6, 3}, {4, 1}, 1);
  expect_view(x.permute({1, 2, 0}).reshape({12, 2}), {12, 2}, {1, 12});
  expect_view(x[0][0].expand({6, 4}).reshape({2, 3, 4}), {2, 3, 4}, {0, 0, 1});
  expect_copy(x.narrow(2, 1, 3).reshape({2, 9}), {9, 1});
  expect_copy(x.transpose(0, 1).flatten(), {1});
}

TEST_F(Layout, NothingIsCopiedWhereNothingWouldChange) {
  EXPECT_TRUE(x.contiguous().is_same(x));
  EXPECT_TRUE(x.to(kFloat32).is_same(x));
  EXPECT_TRUE(x.to(x.device()).is_same(x));
  EXPECT_TRUE(dropout(x, 0.5, false).is_same(x));
  expect_copy(x.to(kFloat32, false, true), {12, 4, 1});
}

TEST_F(Layout, ContiguityIgnoresDimensionsOfSizeOne) {
  EXPECT_TRUE(x.narrow(0, 1, 1).transpose(0, 1).is_contiguous());
  EXPECT_TRUE(x.narrow(1, 0, 0).transpose(0, 2).is_contiguous());
  EXPECT_FALSE(x.narrow(1, 0, 1).is_contiguous());
  EXPECT_FALSE(x[0][0].expand({2, 4}).is_contiguous());
}

TEST_F(Layout, ElementwiseResultsKeepTheOrderOfDimensions) {
  const Tensor turned = x.permute({2, 0, 1});
  for (const Tensor& result :
       {turned.clone(), turned.to(kFloat64), turned.exp(), turned * 2, turned + turned, turned > 1,
        turned + turned.contiguous(), zeros_like(turned), randn_like(turned)}) {
    expect_copy(result, {1, 12, 4});
  }
  expect_copy(turned.slice(0, 0, 4, 2).clone(), {1, 6, 2});
  expect_copy(x[0][0].expand({2, 4}).clone(), {4, 1});
}

TEST_F(Layout, BroadcastOperandsOrderTheDimensionsThatTheyHave) {
  const Tensor turned = x[0].t();
  expect_copy(turned + x.narrow(1, 0, 1).narrow(2, 0, 1), {12, 1, 4});
  expect_copy(turned.expand({2, 4, 3}).clone(), {12, 1, 4});
  expect_copy(turned > turned.contiguous(), {1, 4});
}

TEST_F(Layout, ResultsInNewMemoryAreNotViews) {
  for (const Tensor& result : {x.transpose(0, 1).flatten(), matmul(x, x[0][0]), linear(x, x[0])}) {
    EXPECT_FALSE(result.is_view());
  }
}

TEST_F(Layout, OtherResultsAreRowMajor) {
  const Tensor turned = x.permute({2, 0, 1});
  for (const Tensor& result : {turned.contiguous(), turned.softmax(0), turned.log_softmax(2),
                               layer_norm(turned, {3}), cat({turned, turned})}) {
    expect_copy(result, {6, 3, 1});
  }
  expect_copy(turned.sum(1), {3, 1});
  expect_copy(matmul(x[0].t(), x[1]), {4, 1});
}

TEST_F(Layout, WritesReachEveryViewAndRaiseOneVersion) {
  const Tensor column = x[0].select(1, 1);
  const Tensor detached = x.detach();
  const std::int64_t before = x._version();
  x[0][1] = -1;
  x[0].t()[1].mul_(2);
  EXPECT_THAT(column, Holds({2, -2, 18}));
  EXPECT_THAT(detached[0][1], Holds({-1, -2, -1, -1}));
  EXPECT_EQ(column._version(), before + 2);
  EXPECT_EQ(detached._version(), before + 2);
}

TEST_F(Layout, SlicesAtAnyAlignmentTouchOnlyTheirOwnElements) {
  for (const ScalarType type : {kFloat32, kFloat16, kBFloat16}) {
    for (const std::int64_t length : {0, 1, 7, 8, 9, 33}) {
      for (std::int64_t to = 0; to < 8; ++to) {
        const Tensor target = ones({48}, options());
        target.narrow(0, to, length) += full({48}, 2, options(type)).narrow(0, to * 3 % 8, length);
        std::vector<float> expected(48, 1);
        std::fill_n(expected.begin() + to, length, 3);
        ASSERT_EQ(to_vector<float>(target), expected) << type << ", " << length << " from " << to;
      }
    }
  }
}

TEST_F(Layout, SixteenDimensionsWork) {
  Sizes sizes(16, 1);
  sizes[0] = sizes[7] = sizes[15] = 2;
  const Tensor many = leaf({0, 1, 2, 3, 4, 5, 6, 7});
  const Tensor sums = (many.view(sizes).transpose(0, 15) * 2).sum({0, 7}).flatten();
  EXPECT_THAT(sums, Holds({12, 44}));
  sums[1].backward();
  EXPECT_THAT(many.grad(), Holds({0, 0, 0, 0, 2, 2, 2, 2}));
}

}  // namespace
}  // namespace accrue::test
