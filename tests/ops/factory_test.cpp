// Making tensors, and comparing whole ones.
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;
using Factory = DeviceTest;

TEST_F(Factory, FillsEveryType) {
  for (const ScalarType type :
       {kBool, kUInt8, kInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64}) {
    SCOPED_TRACE(type);
    EXPECT_THAT(zeros({1, 2}, options(type)), Holds({{0, 0}}));
    EXPECT_THAT(ones({}, options(type)), Holds(1));
    EXPECT_THAT(full({37}, 3, options(type)), IsAll(type == kBool ? 1 : 3));
    EXPECT_THAT(eye(3, options(type)), Holds({{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}));
    EXPECT_EQ(empty({2, 0, 3}, options(type)).scalar_type(), type);
  }
  EXPECT_THAT(eye(0, options()).sizes(), ElementsAre(0, 0));
}

TEST_F(Factory, ValuesDecideTheTypeUnlessOptionsDo) {
  EXPECT_EQ(zeros({1}).scalar_type(), kFloat32);
  EXPECT_EQ(full({1}, true).scalar_type(), kBool);
  EXPECT_EQ(full({1}, 2).scalar_type(), kInt64);
  EXPECT_EQ(full({1}, 2.0).scalar_type(), kFloat32);
  EXPECT_EQ(arange(2).scalar_type(), kInt64);
  EXPECT_EQ(arange(0, 2, 1.0).scalar_type(), kFloat32);
  EXPECT_EQ(tensor({1, 2}).scalar_type(), kInt64);
  EXPECT_EQ(tensor({1.0, 2.0}).scalar_type(), kFloat32);
  EXPECT_EQ(tensor({true}).scalar_type(), kBool);
  EXPECT_EQ(tensor(std::vector<std::uint8_t>{1}).scalar_type(), kUInt8);
  EXPECT_EQ(tensor(std::vector<double>{1}).scalar_type(), kFloat32);
  EXPECT_EQ(tensor({1, 2}, kFloat16).scalar_type(), kFloat16);
  EXPECT_EQ(randint(2, {1}).scalar_type(), kInt64);
  EXPECT_EQ(randperm(2).scalar_type(), kInt64);
}

TEST_F(Factory, OptionsWithoutATypeGiveLibtorchsDefaults) {
  EXPECT_EQ(arange(2, device()).scalar_type(), kInt64);
  EXPECT_EQ(randperm(2, device()).scalar_type(), kInt64);
  EXPECT_EQ(randint(2, {1}, device()).scalar_type(), kFloat32);
}

TEST_F(Factory, LikeFormsCopyTheSettingsButNotTheHistory) {
  const Tensor source = leaf({{1, 2}}, kFloat64) * 2;
  EXPECT_THAT(zeros_like(source), Holds({{0, 0}}));
  EXPECT_THAT(ones_like(source), Holds({{1, 1}}));
  EXPECT_THAT(full_like(source, 0.1), Holds({{0.1, 0.1}}));
  for (const Tensor& like : {empty_like(source), zeros_like(source), ones_like(source),
                             full_like(source, 1), rand_like(source), randn_like(source)}) {
    EXPECT_EQ(like.scalar_type(), kFloat64);
    EXPECT_EQ(like.device(), source.device());
    EXPECT_FALSE(like.requires_grad());
  }
  EXPECT_EQ(ones_like(source, kInt64).scalar_type(), kInt64);
  EXPECT_EQ(rand_like(source, kFloat16).scalar_type(), kFloat16);
}

TEST_F(Factory, EachCanMakeALeafThatRequiresGrad) {
  const TensorOptions wanted = options().requires_grad(true);
  const Tensor source = ones({2}, options());
  for (const Tensor& made :
       {empty({2}, wanted), empty_strided({2}, {3}, wanted), zeros({2}, wanted), ones({2}, wanted),
        full({2}, 3, wanted), arange(2, wanted), eye(2, wanted), tensor({1, 2}, wanted),
        rand({2}, wanted), randn({2}, wanted), randint(5, {2}, wanted), randperm(2, wanted),
        zeros_like(source, wanted), randn_like(source, wanted)}) {
    EXPECT_TRUE(made.is_leaf());
    made.sum().backward();
    EXPECT_THAT(made.grad(), IsAll(1));
  }
}

TEST_F(Factory, ArangeStopsBeforeItsEnd) {
  EXPECT_THAT(arange(3, device()), Holds({0, 1, 2}));
  EXPECT_THAT(arange(2, 9, 3, device()), Holds({2, 5, 8}));
  EXPECT_THAT(arange(2, -4, -3, device()), Holds({2, -1}));
  EXPECT_THAT(arange(0.5, 2, device()), Holds({0.5, 1.5}));
  EXPECT_THAT(arange(0, 0.35, 0.1, options(kFloat64)), Holds({0.0, 0.1, 0.2, 0.3}, 1e-15));
  EXPECT_THAT(arange(253, 256, options(kUInt8)), Holds({253, 254, 255}));
  EXPECT_EQ(arange(4, 4, device()).numel(), 0);
}

TEST_F(Factory, ArangeDoesNotDrift) {
  EXPECT_THAT(arange(0, 10000, 0.1, options())[99990], Holds(9999));
  const std::int64_t big = (std::int64_t{1} << 60) + 1;
  EXPECT_THAT(to_vector<std::int64_t>(arange(big, big + 2, device())), ElementsAre(big, big + 1));
}

TEST_F(Factory, ArangeSpansTheWholeOfInt64) {
  EXPECT_THAT(to_vector<std::int64_t>(arange(INT64_MIN, INT64_MAX, INT64_MAX, device())),
              ElementsAre(INT64_MIN, -1, INT64_MAX - 1));
}

TEST_F(Factory, BracesGiveTheShape) {
  EXPECT_EQ(tensor(2.5).dim(), 0);
  EXPECT_THAT(tensor({2.5}).sizes(), ElementsAre(1));
  EXPECT_THAT(tensor({}).sizes(), ElementsAre(0));
  EXPECT_THAT(tensor({{1}, {2}}).sizes(), ElementsAre(2, 1));
  const Tensor cube = tensor({{{1, 2, 3}}, {{4, 5, 6}}}, device());
  EXPECT_THAT(cube.sizes(), ElementsAre(2, 1, 3));
  EXPECT_THAT(to_vector<int>(cube), ElementsAre(1, 2, 3, 4, 5, 6));
}

TEST_F(Factory, ListedValuesLoseNoDigits) {
  EXPECT_EQ(tensor({0.1}, options(kFloat64)).item<double>(), 0.1);
  EXPECT_EQ(tensor({INT64_MAX}, device()).item<std::int64_t>(), INT64_MAX);
  EXPECT_EQ(full({}, INT64_MAX - 1, device()).item<std::int64_t>(), INT64_MAX - 1);
}

TEST(FromBlob, SharesTheCallersMemory) {
  float data[] = {1, 2, 3, 4, 5, 6};
  const Tensor columns = from_blob(data, {3, 2}, {1, 3});
  EXPECT_THAT(columns, Holds({{1, 4}, {2, 5}, {3, 6}}));
  columns[1].zero_();
  EXPECT_THAT(data, ElementsAre(1, 0, 3, 4, 0, 6));
  EXPECT_EQ(from_blob(data, {6}).data_ptr<float>(), data);
}

TEST(FromBlob, DeleterRunsOnceAfterTheLastUser) {
  double data[] = {1, 2};
  std::vector<void*> deleted;
  Tensor whole = from_blob(
      data, {2}, [&](void* memory) { deleted.push_back(memory); }, kFloat64);
  Tensor product = whole[1] * tensor(3.0, requires_grad());
  whole.reset();
  EXPECT_TRUE(deleted.empty()) << "the graph still needs it";
  product.reset();
  EXPECT_THAT(deleted, ElementsAre(data));
}

using Closeness = DeviceTest;

TEST_F(Closeness, EqualNeedsTheSameShapeAndValues) {
  const Tensor x = constant({{1, 2}, {2, 3}});
  EXPECT_TRUE(equal(x, x.t()));
  EXPECT_TRUE(x.equal(x.to(kInt64)));
  EXPECT_TRUE(equal(x.narrow(0, 0, 0), x.narrow(0, 2, 0)));
  EXPECT_FALSE(equal(x, x.flatten()));
  EXPECT_FALSE(equal(x[0], x[1]));
  EXPECT_FALSE(equal(x / 0 * 0, x / 0 * 0));
}

TEST_F(Closeness, ToleranceIsRelativeToTheSecondOperand) {
  EXPECT_TRUE(allclose(constant({1}), constant({2}), 0.5, 0));
  EXPECT_FALSE(allclose(constant({2}), constant({1}), 0.5, 0));
  EXPECT_TRUE(constant({2}).allclose(constant({1}), 0.5, 0.5));
  EXPECT_TRUE(allclose(constant({1, 1}), constant(1.000001)));
  EXPECT_FALSE(allclose(constant({1.0, 1.0001}), constant(1)));
  EXPECT_TRUE(allclose(constant({1}, kUInt8), constant({2}, kUInt8), 0, 1));
}

TEST_F(Closeness, InfinityIsCloseOnlyToItselfAndNanOnlyOnRequest) {
  const Tensor infinite = constant({HUGE_VAL});
  const Tensor nan = constant({std::nan("")});
  EXPECT_TRUE(allclose(infinite, infinite));
  EXPECT_FALSE(allclose(-infinite, infinite));
  EXPECT_FALSE(allclose(constant({1}), infinite));
  EXPECT_FALSE(allclose(nan, nan));
  EXPECT_TRUE(allclose(nan, nan, 0, 0, true));
  EXPECT_FALSE(allclose(nan, infinite, 0, 0, true));
}

}  // namespace
}  // namespace accrue::test
