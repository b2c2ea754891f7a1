// A contribution is a value: it can be stored, transposed, and written later.
#include "runtime/accumulate/contribution.h"

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using detail::Contribution;
using Contributions = DeviceTest;

TEST_F(Contributions, OutliveTheirOperandsHandlesAndWriteOrAddInAWiderType) {
  const auto half = [](const detail::Literal& values) { return constant(values, kBFloat16); };
  // Each is [[0, 0], [3, 6], [0, 0]].
  const Contribution stored[] = {
      {"test", Contribution::Dense{half({{0, 0}, {3, 6}, {0, 0}})}},
      {"test", Contribution::Product{half({{0, 3, 0}}), true, half({{1, 2}}), false}},
      {"test", Contribution::Rows{half({{1, 2}, {9, 9}, {2, 4}}), indices({1, 2, 1}), 0, 2}},
  };
  for (const Contribution& each : stored) {
    ASSERT_TRUE(each.can_write(kFloat32));
    EXPECT_FALSE(each.can_write(kFloat16));
    const Tensor sum = full({3, 2}, NAN, options());
    each.write(sum, /*add=*/false);
    EXPECT_THAT(sum, Holds({{0, 0}, {3, 6}, {0, 0}}));

    const Tensor by_column = full({2, 3}, 1024, options());
    each.transposed().write(by_column, /*add=*/true);
    EXPECT_THAT(by_column, Holds({{1024, 1027, 1024}, {1024, 1030, 1024}}));
  }

  const Tensor bias = full({2}, 1024, options());
  Contribution("test", Contribution::ColumnSum{half({{1, 2}, {2, 4}})}).write(bias, /*add=*/true);
  EXPECT_THAT(bias, Holds({1027, 1030}));
}

}  // namespace
}  // namespace accrue::test
