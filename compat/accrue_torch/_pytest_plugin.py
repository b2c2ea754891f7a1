"""pytest --accrue-races: a test that races fails. Without that flag, this does nothing."""

import os
import unittest
from collections.abc import Generator
from typing import Any

import pytest

from . import _activation, _suppressions
from ._journal import Journal
from ._report import Findings, Race, as_text

SKIPS = (pytest.skip.Exception, unittest.SkipTest)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("accrue", "races between CUDA streams")
    group.addoption(
        "--accrue-races",
        action="store_true",
        help="run CUDA code on the CPU, and fail each test whose streams race",
    )
    _suppressions.add_options(group.addoption, "--accrue-")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already ask whether there is a GPU."""
    options = early_config.known_args_namespace
    if not options.accrue_races:
        return
    try:
        patterns = _suppressions.read_patterns(options.accrue_suppress, options.accrue_suppressions)
    except (OSError, ValueError) as error:
        raise pytest.UsageError(f"--accrue-suppressions: {error}") from error
    plugin = RacePlugin(patterns)
    early_config.add_cleanup(plugin.journal.close)
    early_config.pluginmanager.register(plugin, "accrue-races")

    # Here, the compiler's progress can be seen, and its failure is not blamed on a test.
    _activation.stops_by_raising = True
    capture = early_config.pluginmanager.getplugin("capturemanager")
    if capture:
        capture.suspend_global_capture()
    try:
        _activation.activate()
        import torch  # noqa: F401
    except (ImportError, RuntimeError) as error:
        plugin.failure = str(error)
    finally:
        if capture:
            capture.resume_global_capture()


class RacePlugin:
    def __init__(self, suppressions: list[str]) -> None:
        self.journal = Journal(os.environ)
        self.failure: str | None = None
        self._suppressions = suppressions
        self._all = Findings(suppressions)
        self._unclaimed: list[Race] = []  # Found after the last test.

    def pytest_sessionstart(self) -> None:
        if self.failure:
            pytest.exit(self.failure, returncode=2)

    def _read(self) -> Findings:
        entries = self.journal.read_new()
        self._all.add(entries)
        findings = Findings(self._suppressions)
        findings.add(entries)
        return findings

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        findings = self._read()
        if call.when == "teardown" and _activation.checker:
            _activation.checker.start_afresh()
        if findings.stops:
            item.session.shouldstop = f"accrue: {findings.stops[0]}"

        texts = [*map(as_text, findings.races), *(f"accrue: {each}" for each in findings.stops)]
        if texts and call.excinfo and not call.excinfo.errisinstance(SKIPS):
            item.add_report_section(call.when, "accrue", "\n".join(texts))
        elif texts:
            try:
                pytest.fail("\n".join(texts), pytrace=False)
            except pytest.fail.Exception:
                call.excinfo = pytest.ExceptionInfo.from_current()
        yield

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # The workers of pytest-xdist have already charged theirs to tests.
        races = self._read().races
        self._unclaimed = [] if session.config.pluginmanager.hasplugin("dsession") else races
        if self._all.stops:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        elif self._unclaimed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for race in self._unclaimed:
            terminalreporter.write_line(as_text(race))
        if not self.failure:
            terminalreporter.write_line(self._all.summary(0))
