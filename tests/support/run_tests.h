// The body of every test program's main.
#pragma once

#include <gtest/gtest.h>

#include <cstdio>
#include <cstdlib>

namespace accrue::test {

/// RUN_ALL_TESTS, except that it fails if every test was skipped or the filter matched none.
inline int run_tests() {
  const int status = RUN_ALL_TESTS();
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  const bool only_listed = tests.start_timestamp() == 0;
  if (status != EXIT_SUCCESS || only_listed || tests.successful_test_count() > 0) return status;
  std::fprintf(stderr, "No test passed: the filter matched %d, and %d were skipped.\n",
               tests.test_to_run_count(), tests.skipped_test_count());
  return EXIT_FAILURE;
}

}  // namespace accrue::test
