"""Starts the checker in any Python, since a checked run puts this folder on PYTHONPATH.

One that has the package installed has already started it, from accrue_torch.pth.
"""

import importlib.machinery
import importlib.util
import os
import sys


def _run(spec: importlib.machinery.ModuleSpec | None) -> None:
    if spec and spec.loader:
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != here]
    if "accrue_torch" not in sys.modules:
        parent = os.path.dirname(os.path.dirname(here))
        _run(importlib.machinery.PathFinder.find_spec("accrue_torch", [parent]))
    importlib.import_module("accrue_torch._activation").activate()
    # The one that this file hides, if there is one.
    _run(importlib.machinery.PathFinder.find_spec("sitecustomize"))


_start()
