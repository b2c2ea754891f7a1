// The less common ways in which libtorch programs spell an operation.
#include <sstream>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using Spelling = DeviceTest;

TEST_F(Spelling, MasksCombine) {
  const Tensor x = constant({-1, 0, 1, 2});
  EXPECT_THAT((x > -1) & (x < 2), Holds({0, 1, 1, 0}));
  EXPECT_THAT((x < 0) | (x > 1), Holds({1, 0, 0, 1}));
  EXPECT_THAT(~(x > 0), Holds({1, 1, 0, 0}));
  EXPECT_THAT(logical_and(x, x - 1), Holds({1, 0, 0, 1}));
  EXPECT_EQ(logical_or(x, x).dtype(), kBool);
  EXPECT_ERROR(x & x, "operator&", "float32");
}

TEST_F(Spelling, DimensionsComeAsLists) {
  const Tensor x = constant({{{1, 0}}, {{1, 1}}});
  EXPECT_THAT(x.all({1, 2}), Holds({0, 1}));
  EXPECT_THAT(any(x, {0, 1}, true), Holds({{{1, 1}}}));
  EXPECT_THAT(x.all(IntArrayRef()), IsCloseTo(x));
  EXPECT_THAT(x.squeeze({0, 1}), Holds({{1, 0}, {1, 1}}));
  EXPECT_ERROR(x.squeeze({1, -2}), "squeeze", "twice");
  EXPECT_ERROR(zeros({0}).chunk(std::int64_t{1} << 40), "chunk", "1099511627776");
}

TEST_F(Spelling, TensorIsAnIndex) {
  const Tensor x = constant({4, 9, 2});
  EXPECT_THAT(x[x.argmax()], Holds(9));
  EXPECT_ERROR(x[indices({0, 1})], "operator[]", "index_select");
}

TEST_F(Spelling, DataAndDetachInPlaceLeaveTheGraph) {
  const Tensor w = leaf({1, 2});
  w.data().mul_(2);
  const Tensor y = w * 3;
  y.retain_grad();
  EXPECT_FALSE(y.detach_().requires_grad());
  y.mul_(w).sum().backward();
  EXPECT_THAT(w.grad(), Holds({6, 12}));
  EXPECT_ERROR(y[0].detach_(), "detach_", "view");
}

TEST_F(Spelling, FreeFunctionsAndOptions) {
  Tensor x = empty({2, 3}, dtype<double>().device(device()));
  EXPECT_THAT(fill_(x, 2), IsAll(2));
  EXPECT_THAT(zero_(x), IsAll(0));
  EXPECT_EQ(numel(x) + size(x, -1), 9);
  std::ostringstream text;
  text << dtype<double>().requires_grad(true);
  EXPECT_EQ(text.str(), "float64 on cpu, requires grad");
}

}  // namespace
}  // namespace accrue::test
