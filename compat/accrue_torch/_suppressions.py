"""How a user names the races to ignore, for both the command and the pytest plug-in."""

import fnmatch
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

MARK = re.compile(r"#\s*accrue:\s*ignore\b")


def add_options(add: Callable[..., object], prefix: str) -> None:
    add(
        f"{prefix}suppress",
        metavar="PLACE",
        action="append",
        default=[],
        help="ignore races at FILE, FILE:LINE or FILE:FUNCTION; * matches anything",
    )
    add(f"{prefix}suppressions", metavar="FILE", help="read such places, one to a line")


def read_patterns(given: list[str], file: str | None) -> list[str]:
    """Takes the values of those two options."""
    lines = Path(file).read_text(encoding="utf-8-sig").splitlines() if file else []
    return given + [text for line in lines if (text := re.sub(r"(^|\s)#.*", "", line).strip())]


def is_suppressed(place: dict[str, Any], patterns: Iterable[str]) -> bool:
    return bool(MARK.search(place["code"])) or any(_matches(place, each) for each in patterns)


def _matches(place: dict[str, Any], pattern: str) -> bool:
    """A pattern is the end of a path, and may go on to a line or a function after a colon."""
    path = os.path.abspath(place["file"])
    texts = (path, f"{path}:{place['line']}", f"{path}:{place['function']}")
    tail = os.sep + os.path.normpath(pattern).lstrip(os.sep)
    return any(each.endswith(tail) or fnmatch.fnmatchcase(each, "*" + tail) for each in texts)
