// int8 and int32: their limits, their sign, and their use as indices.
#include <cstdint>
#include <vector>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::ElementsAre;
using IntegerTypes = DeviceTest;

struct Limits {
  ScalarType type;
  std::int64_t least;
  std::int64_t most;
};
constexpr Limits kSignedLimits[] = {{kInt8, -128, 127}, {kInt32, -2147483648, 2147483647}};

std::vector<std::int64_t> as_int64(const Tensor& x) { return to_vector<std::int64_t>(x); }

// Programs store these numbers, and pass them to a library that was built from other headers.
TEST(ScalarTypes, KeepTheirNumbers) {
  int number = 0;
  for (const ScalarType type :
       {kBool, kByte, kLong, kHalf, kBFloat16, kFloat, kDouble, kChar, kInt}) {
    EXPECT_EQ(static_cast<int>(type), number) << type;
    EXPECT_EQ(isFloatingType(type), number >= 3 && number <= 6) << type;
    EXPECT_EQ(detail::SavedValue(type).toScalarType(), type);
    ++number;
  }
  EXPECT_ERROR(detail::SavedValue(number).toScalarType(), "9", "not a ScalarType");
}

TEST(ScalarTypes, Int8AndInt32AreTheirCppTypes) {
  std::int32_t words[] = {7, -1};
  std::int8_t bytes[] = {-3, 4};
  const Tensor wide = from_blob(words, {2}, kInt32);
  const Tensor narrow = from_blob(bytes, {2}, kInt8);
  wide.add_(narrow);
  narrow.mul_(2);
  EXPECT_THAT(words, ElementsAre(4, 3));
  EXPECT_THAT(bytes, ElementsAre(-6, 8));
  EXPECT_EQ(wide.data_ptr<int>(), words);
  EXPECT_EQ(narrow.data_ptr<std::int8_t>(), bytes);
  EXPECT_ERROR(wide.data_ptr<std::int64_t>(), "int32", "int64");
  EXPECT_ERROR(narrow.data_ptr<std::uint8_t>(), " int8", "uint8");
  EXPECT_EQ(tensor(std::vector<std::int8_t>{-3}).dtype(), kInt8);
  EXPECT_EQ(tensor(std::vector<std::int32_t>{-3}).dtype(), kInt64);
}

TEST_F(IntegerTypes, HoldTheirLimitsAndRefuseWhatIsBeyond) {
  for (const auto& [each, least, most] : kSignedLimits) {
    const ScalarType type = each;  // Clang 14 cannot capture a binding.
    SCOPED_TRACE(type);
    const Tensor x = constant({least, most}, type);
    EXPECT_THAT(as_int64(x), ElementsAre(least, most));
    EXPECT_EQ(full({}, least, options(type)).item<std::int64_t>(), least);
    EXPECT_EQ(full({}, most, options(type)).item<std::int64_t>(), most);
    EXPECT_THAT(as_int64(arange(most - 1, most + 1, options(type))), ElementsAre(most - 1, most));
    EXPECT_THAT(as_int64(randint(least, least + 1, {1}, options(type))), ElementsAre(least));
    EXPECT_THAT(as_int64(where(x > 0, x, least + 1)), ElementsAre(least + 1, most));
    for (const std::int64_t beyond : {least - 1, most + 1}) {
      EXPECT_ERROR(constant({beyond}, type), "tensor", "does not fit", toString(type));
      EXPECT_ERROR(x.fill_(beyond), "fill_", "does not fit", toString(type));
      EXPECT_ERROR(x.add(x, beyond), "add", "does not fit", toString(type));
      EXPECT_ERROR(where(x > 0, x, beyond), "where", "does not fit", toString(type));
      EXPECT_ERROR(randint(beyond, beyond + 1, {1}, options(type)), "randint", toString(type));
    }
  }
  EXPECT_EQ(randperm(128, options(kInt8)).sum().item<int>(), 127 * 128 / 2);
  EXPECT_ERROR(randperm(129, options(kInt8)), "randperm", "int8", "128");
}

TEST_F(IntegerTypes, ConvertWithTheirSign) {
  constexpr ScalarType kSigned[] = {kInt8, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  for (const ScalarType narrow : {kInt8, kInt32}) {
    for (const ScalarType other : kSigned) {
      SCOPED_TRACE(::testing::Message() << narrow << " and " << other);
      EXPECT_THAT(constant({-128, -1, 127}, narrow).to(other), Holds({-128, -1, 127}));
      EXPECT_THAT(constant({{-128, -1}, {0, 127}}, other).t().to(narrow).contiguous(),
                  Holds({{-128, 0}, {-1, 127}}));
    }
    EXPECT_THAT(constant({-1.75, 1.75}).to(narrow), Holds({-1, 1}));
    EXPECT_THAT(constant({-1, 0}, narrow).to(kUInt8), Holds({255, 0}));
    EXPECT_THAT(constant({-128, 0}, narrow).to(kBool), Holds({1, 0}));
  }
  EXPECT_THAT(constant({200}, kUInt8).to(kInt8), Holds({-56}));
  EXPECT_THAT(constant({256}, kInt32).to(kBool), Holds({1}));
  // No float32 equals 2^24 + 1.
  EXPECT_THAT(as_int64(constant({16777217}, kInt32).to(kFloat64).to(kInt32)),
              ElementsAre(16777217));
}

TEST_F(IntegerTypes, ArithmeticWrapsButSumsAndComparisonsAreExact) {
  for (const auto& [type, least, most] : kSignedLimits) {
    SCOPED_TRACE(type);
    const Tensor x = constant({least, std::int64_t{-3}, most, most}, type);
    EXPECT_THAT(as_int64(x + 1), ElementsAre(least + 1, -2, least, least));
    EXPECT_THAT(as_int64(x * x), ElementsAre(0, 9, 1, 1));
    EXPECT_THAT(as_int64(x.abs()), ElementsAre(least, 3, most, most));
    EXPECT_THAT(as_int64(x.relu()), ElementsAre(0, 0, most, most));
    EXPECT_THAT(x.sign(), Holds({-1, -1, 1, 1}));
    EXPECT_THAT(x < most, Holds({1, 1, 0, 0}));
    EXPECT_THAT(x < most + 1, IsAll(1));
    EXPECT_EQ(x.slice(0, 1).sum().item<std::int64_t>(), 2 * most - 3);
    EXPECT_EQ(x.slice(0, 0, 2).max().item<int>(), -3);
    EXPECT_EQ(x.argmax().item<int>(), 2);
  }
}

TEST_F(IntegerTypes, AWiderBoundWrapsBeforeItIsCompared) {
  const Tensor bound = constant(256 + 44, kInt64);
  for (const ScalarType type : {kInt8, kUInt8}) {
    EXPECT_THAT(maximum(constant({5, 100}, type), bound), Holds({44, 100}));
    EXPECT_THAT(minimum(bound, constant({5, 100}, type)), Holds({5, 44}));
  }
}

TEST_F(IntegerTypes, Int8WithUint8LosesNoValue) {
  const Tensor a = constant({-128, -1}, kInt8);
  const Tensor b = constant({255, 255}, kUInt8);
  EXPECT_THAT(a * b, Holds({-32640, -255}));
  EXPECT_THAT(cat({a, b}), Holds({-128, -1, 255, 255}));
  EXPECT_THAT(a == b, IsAll(0));
}

TEST_F(IntegerTypes, Int32IndicesSelectAndGiveGradients) {
  const Tensor index = constant({{2, 0}, {2, 2}}, kInt32);
  for (const bool sparse : {false, true}) {
    const Tensor table = leaf({{1}, {2}, {3}});
    const Tensor rows = embedding(table, index.t(), -1, false, sparse);
    EXPECT_THAT(rows, Holds({{{3}, {3}}, {{1}, {3}}}));
    rows.sum().backward();
    EXPECT_THAT(table.grad().to_dense(), Holds({{1}, {0}, {3}}));
  }
  const Tensor x = leaf({5, 6, 7});
  const Tensor picked = x.index_select(0, index[0]);
  EXPECT_THAT(picked, Holds({7, 5}));
  picked.backward(constant({10, 20}));
  EXPECT_THAT(x.grad(), Holds({20, 0, 10}));
  EXPECT_THAT(x[constant(-1, kInt32)], Holds(7));
  EXPECT_THAT(constant({-5, 6, -7}, kInt8).index_select(0, index[0]), Holds({-7, -5}));

  EXPECT_ERROR(x.index_select(0, constant({0}, kInt8)), "index_select", "int64 or int32", "int8");
  EXPECT_ERROR(x[constant(true, kBool)], "operator[]", "bool");
}

}  // namespace
}  // namespace accrue::test
