"""`python -m unittest -v`, except that it fails if every test was skipped or none was found."""

import os
import sys
import unittest


class CountingResult(unittest.TextTestResult):
    passed = 0

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed += 1


class CountingRunner(unittest.TextTestRunner):
    resultclass = CountingResult


if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    result = unittest.main(module=None, testRunner=CountingRunner, verbosity=2, exit=False).result
    if result.wasSuccessful() and result.passed == 0:
        sys.exit(f"No test passed: {len(result.skipped)} were skipped.")
    sys.exit(not result.wasSuccessful())
