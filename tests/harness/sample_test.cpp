// One test with each outcome, for verdicts.cmake.
#include <gtest/gtest.h>

namespace {

TEST(Mixed, passes) { SUCCEED(); }
TEST(Mixed, skips) { GTEST_SKIP() << "on purpose"; }
TEST(Failing, fails) { FAIL() << "on purpose"; }

class SkippedSuite : public testing::Test {
 protected:
  void SetUp() override { GTEST_SKIP() << "on purpose"; }
};
TEST_F(SkippedSuite, passes) { SUCCEED(); }

}  // namespace
