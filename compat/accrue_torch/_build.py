"""Compiles the package's C++ against the PyTorch in use, once, and loads it."""

import fcntl
import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from types import ModuleType

import torch

OLDEST = (2, 8)
PACKAGE = Path(__file__).resolve().parent
# A wheel has the headers inside the package, and the source tree has them beside it.
HEADERS = PACKAGE / "include" if (PACKAGE / "include").is_dir() else PACKAGE.parent / "include"
TORCH = Path(torch.__file__).parent
MODULE = "_accrue_torch"


class BuildError(Exception):
    """Its message gives the cause and the remedy."""


def load() -> ModuleType:
    _check_pytorch()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "accrue"
    library = cache / f"checker-{_fingerprint()}" / f"{MODULE}.so"
    try:
        if not library.exists():
            library.parent.mkdir(parents=True, exist_ok=True)
            with library.with_name("lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not library.exists():  # Another rank may have been building it.
                    _compile(library)
    except OSError as error:
        raise BuildError(
            f"cannot build the checker: {error}. Set XDG_CACHE_HOME to a writable folder"
        ) from error

    spec = importlib.util.spec_from_file_location(MODULE, library)
    assert spec and spec.loader
    try:
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except ImportError as error:
        raise BuildError(
            f"cannot load the checker: {error}. Delete {library.parent}, and set CXX to a "
            "compiler whose C++ library is no newer than the one that this Python loads"
        ) from error
    return module


def _check_pytorch() -> None:
    release = tuple(int(each) for each in re.findall(r"\d+", torch.__version__)[:2])
    if release < OLDEST:
        raise BuildError(
            f"the checker needs PyTorch 2.8 or later, and this is {torch.__version__}. "
            'Run: pip install --upgrade "torch>=2.8"'
        )
    if torch.version.hip or getattr(torch.version, "xpu", None):
        raise BuildError(
            f"the checker needs a CPU or CUDA build of PyTorch, and this is {torch.__version__}. "
            "Run: pip install --force-reinstall torch"
        )


def _fingerprint() -> str:
    """Two builds of one release differ in the size of their libraries."""
    sizes = [each.stat().st_size for each in sorted((TORCH / "lib").glob("libtorch_*.so"))]
    digest = hashlib.sha256(repr((torch.version.git_version, sizes)).encode())
    sources = [*(PACKAGE / "native").glob("*"), *HEADERS.glob("accrue/compat/detail/fake_*")]
    for source in [Path(__file__), *sorted(sources)]:
        digest.update(source.read_bytes())
    return f"{torch.__version__}-{sysconfig.get_config_var('SOABI')}-{digest.hexdigest()[:12]}"


def _command(output: Path) -> list[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if not compiler or not shutil.which(compiler[0]):
        raise BuildError(
            f"the checker needs a C++ compiler, and there is no {shlex.join(compiler)}. "
            "Install one, as with `apt install g++`, or set CXX to its path"
        )
    python_headers = Path(sysconfig.get_path("include"))
    if not (python_headers / "Python.h").exists():
        raise BuildError(
            f"the checker needs Python's headers, and {python_headers} has no Python.h. "
            "Install them, as with `apt install python3-dev`"
        )
    # conda keeps PyTorch's headers, and pybind11's, beside Python's.
    root = TORCH / "include" if (TORCH / "include/ATen").exists() else python_headers.parent
    folders = [root, root / "torch/csrc/api/include", python_headers]
    return [
        *compiler,
        *("-std=c++20", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-fvisibility=hidden"),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        f"-I{HEADERS}",
        *(f"-isystem{folder}" for folder in folders),
        f"-idirafter{python_headers.parent}",
        str(PACKAGE / "native/module.cpp"),
        *("-o", str(output), f"-L{TORCH / 'lib'}", "-ltorch_python", "-ltorch_cpu", "-lc10"),
    ]


def _compile(library: Path) -> None:
    unfinished, log = library.with_suffix(".part"), library.with_name("build.log")
    command = _command(unfinished)
    _progress(f"accrue: compiling the checker for PyTorch {torch.__version__}, this time only ")
    started = time.monotonic()
    with log.open("w") as output:
        print(shlex.join(command), file=output, flush=True)
        compiler = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    while compiler.returncode is None:
        try:
            compiler.wait(timeout=2)
        except subprocess.TimeoutExpired:
            _progress(".")
    _progress(f" {time.monotonic() - started:.0f} s\n")
    if compiler.returncode != 0:
        raise BuildError(
            f"the checker does not compile against PyTorch {torch.__version__}: see {log}. Set CXX "
            "to a compiler that has C++20, or install a PyTorch from 2.8 to 2.16"
        )
    unfinished.replace(library)


def _progress(text: str) -> None:
    print(text, end="", file=sys.stderr, flush=True)
