"""These tests need a Python with PyTorch and accrue-torch. They run under the checker."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from accrue_torch import _activation
from accrue_torch._journal import Journal
from accrue_torch._report import Findings, as_text

_activation.activate()

TORCHRUN = (
    "-m",
    "torch.distributed.run",
    "--nnodes=1",
    "--nproc-per-node=2",
    "--local-addr=127.0.0.1",
    "--rdzv-backend=c10d",
    "--rdzv-endpoint=127.0.0.1:0",
)


class Watch:
    def __init__(self):
        self._journal = Journal({})

    def races(self):
        """Those since the last call."""
        return Findings([]).add(self._journal.read_new())


@pytest.fixture(autouse=True)
def watch():
    """A test fails if it races, unless it has asked for its races."""
    import torch

    _activation.checker.start_afresh()
    torch.manual_seed(0)
    watch = Watch()
    yield watch
    unexpected = watch.races()
    watch._journal.close()
    assert not unexpected, "\n".join(map(as_text, unexpected))


@pytest.fixture
def python(tmp_path):
    """Runs a fresh Python in an empty folder, after writing `files` there."""

    def run(*arguments, files=None, environment=None, **options):
        for name, text in (files or {}).items():
            (tmp_path / name).write_text(text, encoding="utf-8")
        return subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo", **(environment or {})},
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            **options,
        )

    return run


@pytest.fixture
def check(python, tmp_path):
    """Runs a program under the checker. The result has the JSON report too."""

    def run(*arguments, **options):
        done = python("-m", "accrue_torch", "--json", "report.json", *arguments, **options)
        report = json.loads((tmp_path / "report.json").read_text())
        return SimpleNamespace(**vars(done), report=report)

    return run
