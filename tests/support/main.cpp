// The main of every test program that has none of its own.
#include "tests/support/run_tests.h"

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  return accrue::test::run_tests();
}
