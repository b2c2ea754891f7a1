// A process loads the CUDA back end once, so this test has a program to itself.
#include <accrue/cuda.h>

#include <cstdlib>

#include "tests/support/device_test.h"

namespace accrue::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Plugin, OneBuiltForAnotherContractIsRefusedByName) {
  ASSERT_EQ(setenv("ACCRUE_CUDA_LIBRARY", STALE_PLUGIN, 1), 0);
  EXPECT_FALSE(cuda::is_available());
  EXPECT_THAT(std::string(cuda::why_unavailable()),
              AllOf(HasSubstr(STALE_PLUGIN), HasSubstr("another version of accrue")));
  EXPECT_ERROR(ones({1}, kCUDA), "cuda");
}

}  // namespace
}  // namespace accrue::test
