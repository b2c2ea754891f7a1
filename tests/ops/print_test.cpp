// Printing tensors.
#include <cmath>
#include <iomanip>
#include <sstream>
#include <string>

#include "tests/support/device_test.h"
#include "tests/support/text.h"

namespace accrue::test {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;
using Print = DeviceTest;

/// Without the last line, which names the device.
std::string body(const Tensor& x) {
  const std::string all = text_of(x);
  return all.substr(0, all.rfind('\n'));
}

TEST_F(Print, EndsWithTheTypeAndShape) {
  EXPECT_THAT(text_of(leaf({1.5, 2.5}, kBFloat16)), StartsWith("[1.5, 2.5]\n(bfloat16 [2]"));
  EXPECT_THAT(text_of(indices(7)), StartsWith("7\n(int64 []"));
  EXPECT_THAT(text_of(zeros({2, 0}, options())), StartsWith("[]\n(float32 [2, 0]"));
  EXPECT_EQ(text_of(Tensor()), "(undefined tensor)");
}

TEST_F(Print, AlignsColumnsWhateverTheStrides) {
  EXPECT_EQ(body(constant({{1.0, 30.0}, {-2.5, 4.0}}).t()),
            "[[   1, -2.5],\n"
            " [  30,    4]]");
  EXPECT_EQ(body(arange(8, device()).view({2, 2, 2})),
            "[[[0, 1],\n"
            "  [2, 3]],\n"
            "\n"
            " [[4, 5],\n"
            "  [6, 7]]]");
}

TEST_F(Print, ShowsEachTypeInItsOwnWay) {
  EXPECT_EQ(body(constant({true, false}, kBool)), "[ true, false]");
  EXPECT_EQ(body(constant({65}, kUInt8)), "[65]");
  EXPECT_EQ(body(constant({-65}, kInt8)), "[-65]");
  EXPECT_EQ(body(constant({INT32_MIN}, kInt32)), "[-2147483648]");
  EXPECT_EQ(body(indices({INT64_MAX})), "[9223372036854775807]");
  EXPECT_EQ(body(constant({-1, 0}) / 0), "[-inf,  nan]");
}

TEST_F(Print, FollowsTheStreamsPrecision) {
  std::ostringstream out;
  out << std::fixed << std::setprecision(2) << constant({1.0 / 3, 2.0});
  EXPECT_THAT(out.str(), StartsWith("[0.33, 2.00]\n"));
}

TEST_F(Print, ShortensLargeTensorsWithoutReadingTheRest) {
  EXPECT_EQ(body(arange(1001, device())), "[   0,    1,    2, ...,  998,  999, 1000]");
  const std::string row = "[1, 1, 1, ..., 1, 1, 1]";
  const std::string three = row + ",\n " + row + ",\n " + row;
  EXPECT_EQ(body(constant(1).expand({1 << 30, 1 << 30})),
            "[" + three + ",\n ...,\n " + three + "]");
}

TEST_F(Print, ListsTheRowsOfASparseTensor) {
  const Tensor rows = sparse_coo_tensor(indices({{7, 3}}), constant({{1}, {2}}), {1 << 30, 1});
  EXPECT_EQ(body(rows), "rows [7, 3]\n[[1],\n [2]]");
  EXPECT_THAT(text_of(rows), HasSubstr("sparse"));
}

}  // namespace
}  // namespace accrue::test
