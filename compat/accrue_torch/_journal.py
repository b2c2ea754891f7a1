"""Carries findings from every checked process to the one that reports them.

Each is a line of JSON, appended to a file as soon as it is found, so that a crash loses none. The
environment names the file, and makes any Python that starts in it check itself.
"""

import contextlib
import json
import os
import tempfile
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

# A list, since a checked command can be pytest, which keeps a journal of its own.
VARIABLE = "ACCRUE_TORCH_JOURNALS"
STARTUP = Path(__file__).resolve().parent / "_startup"

Entry = dict[str, Any]


def write(**entry: object) -> None:
    line = json.dumps(entry).encode() + b"\n"
    for path in _paths:
        # It is gone if this process has outlived the run.
        if os.path.exists(path):
            with open(path, "ab", buffering=0) as file:
                file.write(line)


# Read once, since a program may clear its environment.
_paths = [each for each in os.environ.get(VARIABLE, "").split(os.pathsep) if each]


class Journal:
    """While it is open, this process and those that start in `environment` write to it."""

    def __init__(self, environment: MutableMapping[str, str]) -> None:
        self._file = tempfile.NamedTemporaryFile(prefix="accrue-", suffix=".jsonl")  # noqa: SIM115
        self._unfinished = b""
        _paths.append(self._file.name)
        environment[VARIABLE] = os.pathsep.join(_paths)
        others = environment.get("PYTHONPATH", "").split(os.pathsep)
        if str(STARTUP) not in others:
            environment["PYTHONPATH"] = os.pathsep.join([str(STARTUP), *filter(None, others)])

    def read_new(self) -> list[Entry]:
        *lines, self._unfinished = (self._unfinished + self._file.read()).split(b"\n")
        entries = [json.loads(line) for line in lines]
        if os.fstat(self._file.fileno()).st_nlink == 0:
            message = f"cannot tell what was found, because the program deleted {self._file.name}"
            entries.append({"event": "stop", "message": message})
        return entries

    def close(self) -> None:
        _paths.remove(self._file.name)
        with contextlib.suppress(FileNotFoundError):
            self._file.close()
