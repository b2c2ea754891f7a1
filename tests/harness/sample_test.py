"""One test with each outcome, for verdicts.cmake."""

import unittest


class Mixed(unittest.TestCase):
    def test_passes(self) -> None:
        pass

    def test_skips(self) -> None:
        self.skipTest("on purpose")


class Failing(unittest.TestCase):
    def test_fails(self) -> None:
        self.fail("on purpose")


class SkippedSuite(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        raise unittest.SkipTest("on purpose")

    def test_passes(self) -> None:
        pass
