"""Stops any Python under the command that imports another PyTorch than the row's."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

# make_virtualenv.py copies this file into a folder of the row's own.
HERE = os.path.dirname(os.path.abspath(__file__))


class Guard:
    """Finds no module. It is only asked for torch._C, and so learns where torch is."""

    @staticmethod
    def find_spec(name: str, path: list[str], target: object = None) -> None:
        if name != "torch._C" or os.path.samefile(path[0], os.path.join(HERE, "release.link")):
            return
        problem = f"{sys.executable} imported the PyTorch in {path[0]}"
        # The command may swallow the exception, so the matrix reads this file.
        with open(os.path.join(HERE, "strays"), "ab") as strays:
            strays.write(os.fsencode(problem + "\n"))
        raise ImportError(f"accrue compat matrix: {problem}, which is not this row's release")


def run_hidden_sitecustomize() -> None:
    """Runs the sitecustomize that this folder's hides, if there is one."""
    spec = PathFinder.find_spec("sitecustomize", sys.path[sys.path.index(HERE) + 1 :])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


sys.meta_path.insert(0, Guard)  # type: ignore[arg-type]
