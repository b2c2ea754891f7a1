"""Finds libtorch, builds the measuring program against each library, and runs it."""

from __future__ import annotations

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CONDA_PACKAGE = "libtorch=2.13.0=cpu_mkl*"
HOW_TO_GET_LIBTORCH = """Do one of these:
  install micromamba, and this command will fetch the MKL build
  pip install torch --index-url https://download.pytorch.org/whl/cpu
  unpack the archive from https://pytorch.org and pass --libtorch DIR"""


class BenchError(Exception):
    """A failure whose text tells the user what to do."""


def execute(*command: str | Path) -> str:
    """Returns what the command printed."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, check=False)
    except OSError as error:
        raise BenchError(f"cannot run {words[0]}: {error.strerror}") from error
    if done.returncode != 0:
        raise BenchError(
            f"{' '.join(words)} ended with status {done.returncode}:\n{done.stdout}{done.stderr}"
        )
    return done.stdout


def cached_setting(build_dir: Path, name: str) -> str:
    cache = build_dir / "CMakeCache.txt"
    text = cache.read_text() if cache.exists() else ""
    found = re.search(rf"^{name}:\w+=(.*)$", text, re.MULTILINE)
    return found[1] if found else ""


def is_libtorch(folder: Path) -> bool:
    header = folder / "include/torch/csrc/api/include/torch/torch.h"
    return header.exists() and (folder / "lib/libtorch_cpu.so").exists()


def find_libtorch(given: Path | None, build_dir: Path) -> Path:
    """Takes the folder given, the one used last time, a download, or pip's, in that order."""
    if given is not None:
        if not is_libtorch(given):
            raise BenchError(f"{given} lacks libtorch's include/ or lib/. {HOW_TO_GET_LIBTORCH}")
        return given.resolve()

    last_used = cached_setting(build_dir, "ACCRUE_BENCH_LIBTORCH")
    if last_used and is_libtorch(Path(last_used)):
        return Path(last_used)

    download = ROOT / "build/libtorch"
    if not is_libtorch(download) and shutil.which("micromamba"):
        print(f"Fetching {CONDA_PACKAGE} into {download} (over 1 GB)", file=sys.stderr)
        channel = ("--override-channels", "--channel", "conda-forge")
        execute("micromamba", "create", "--yes", "--prefix", download, *channel, CONDA_PACKAGE)
    if is_libtorch(download):
        return download

    from_pip = importlib.util.find_spec("torch")
    if from_pip and from_pip.origin and is_libtorch(Path(from_pip.origin).parent):
        return Path(from_pip.origin).parent
    raise BenchError(f"libtorch was not found. {HOW_TO_GET_LIBTORCH}")


@dataclass(frozen=True)
class Program:
    """One build of measure.cpp."""

    path: Path

    def measure(self, mode: str, threads: int, workload: str) -> dict[str, Any]:
        return dict(json.loads(execute(self.path, mode, str(threads), *workload.split())))

    def describe(self) -> str:
        return str(json.loads(execute(self.path, "describe"))["description"])


@dataclass(frozen=True)
class Programs:
    build_dir: Path
    libtorch: Path

    @property
    def ours(self) -> Program:
        return Program(self.build_dir / "bench/bench_accrue")

    @property
    def peer(self) -> Program:
        return Program(self.build_dir / "bench/bench_libtorch")


def build(programs: Programs, *, with_example: bool) -> None:
    build_dir = programs.build_dir
    build_type = cached_setting(build_dir, "CMAKE_BUILD_TYPE")
    if build_type not in ("", "Release", "RelWithDebInfo"):
        raise BenchError(f"{build_dir} is a {build_type} build; pass another --build-dir")
    print(f"Building in {build_dir}", file=sys.stderr)
    preset = () if build_type else ("--preset", "release")
    settings = ("-DACCRUE_BUILD_BENCH=ON", f"-DACCRUE_BENCH_LIBTORCH={programs.libtorch}")
    execute("cmake", "-S", ROOT, "-B", build_dir, *preset, *settings)
    targets = ["bench_accrue", "bench_libtorch"] + (["fashion_mnist"] if with_example else [])
    execute("cmake", "--build", build_dir, "--target", *targets)
