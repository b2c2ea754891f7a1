"""Starts the checker in this process, as soon as it has imported torch."""

import contextlib
import os
import sys
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from . import _journal
from ._imports import when_imported

if TYPE_CHECKING:
    from ._checker import Checker

checker: "Checker | None" = None
_is_active = False
# pytest has results of its own to print before it stops.
stops_by_raising = False


def activate() -> None:
    global _is_active
    if not _is_active:
        _is_active = True
        when_imported("torch", _start)


def stop(message: str) -> NoReturn:
    """Ends a run that cannot be checked. A script could catch an exception, and carry on."""
    _journal.write(event="stop", message=message)
    if stops_by_raising:
        raise RuntimeError(f"accrue: {message}")
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(2)


def _start(_torch: ModuleType) -> None:
    global checker
    from . import _build

    try:
        native = _build.load()
    except _build.BuildError as error:
        stop(str(error))
    from ._checker import Checker

    checker = Checker(native)
