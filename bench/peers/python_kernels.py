"""The worker for a user's kernels in Python: python python_kernels.py THREADS"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import itertools
import mmap
import sys
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from accrue_bench import _Kernel, _kernels
from accrue_bench._cuda import TO_DEVICE, TO_HOST, Cuda
from accrue_bench._dlpack import CPU, CUDA, Array
from accrue_bench._serve import ARENA, Arguments, serve


@functools.cache
def load(file: str) -> list[_Kernel]:
    """As a script does, the file finds the modules beside it. Its name is not __main__."""
    sys.argv = [file]
    sys.path.insert(0, str(Path(file).parent))
    spec = importlib.util.spec_from_file_location("accrue_bench_file", file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return _kernels


def list_kernels(file: str) -> list[object]:
    fields: list[object] = [""]
    for kernel in load(file):
        fields += [
            kernel.name,
            kernel.types,
            kernel.device,
            "strided" if kernel.strided else "dense",
        ]
    return fields


@contextlib.contextmanager
def compiling(any_size: bool) -> Iterator[None]:
    """Keeps torch.compile from running eagerly after a few shapes. With `any_size`, it makes one
    program for all of them, even under dynamic=False."""
    with contextlib.ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            limits = importlib.import_module("torch._dynamo").config
            limits.cache_size_limit = limits.accumulated_cache_size_limit = 1 << 20
            config = getattr(torch.compiler, "config", None)
            if config and any_size and hasattr(config, "dynamic_sources"):
                stack.enter_context(config.patch(dynamic_sources=".*"))
        yield


def never_compiling() -> contextlib.AbstractContextManager[Any]:
    """Makes it an error for torch.compile to compile."""
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    set_stance = getattr(compiler, "set_stance", None)
    return set_stance("fail_on_recompile") if set_stance else contextlib.nullcontext()


class Job:
    """Takes the arena's sets of operands in turn, as over_sets in bench/workloads does."""

    def __init__(self, arguments: Arguments) -> None:
        kernel = load(arguments["library"])[int(arguments["kernel"])]
        self.function = kernel.function
        self.simulated = arguments["simulated"] == "yes"
        self.probing = arguments["verb"] == "probe"
        self.set_bytes = int(arguments["set-bytes"])
        sets, leap, stride = (int(arguments[key]) for key in ("sets", "leap", "stride"))
        self.warm_up = (sets + 3) // 4
        size = sets * self.set_bytes
        self.arena = mmap.mmap(ARENA, size, mmap.MAP_SHARED | mmap.MAP_POPULATE)
        self.host = self.base = ctypes.addressof(ctypes.c_char.from_buffer(self.arena))
        self.cuda = Cuda(arguments) if kernel.device == "cuda" else None
        if self.cuda:
            self.base = self.cuda.create("cudaMalloc", size + self.set_bytes)
            self.spare = self.base + size
            weakref.finalize(self, self.cuda.library.cudaFree, ctypes.c_void_p(self.base))
            self.cuda.copy(self.base, self.host, size, TO_DEVICE, stream=0)
        device = (CUDA, self.cuda.index) if self.cuda else (CPU, 0)

        def lend(role: str, first: int, step: int) -> list[Array]:
            places = zip(
                arguments[f"{role}-starts"].split(), arguments["counts"].split(), strict=True
            )
            return [
                Array(first + int(at), int(n), step, arguments[role], device) for at, n in places
            ]

        self.sets = []
        for turn in range(sets):
            first = self.base + turn * leap % sets * self.set_bytes
            sums, terms = lend("sum", first, 1), lend("term", first, stride)
            tensors = map(kernel.from_dlpack, sums), map(kernel.from_dlpack, terms)
            self.sets.append(list(zip(*tensors, strict=True)))
            if turn == 0:
                self.first_sum = sums[0]
        self.turns = itertools.cycle(self.sets)

    def run(self, sets: Any) -> None:
        function = self.function
        for pairs in sets:
            for total, term in pairs:
                function(total, term)

    def step(self) -> None:
        self.run([next(self.turns)])

    def check(self) -> None:
        stream = self.first_sum.stream
        if self.cuda:
            self.cuda.copy(self.base, self.host, self.set_bytes, TO_DEVICE, stream)
            if not self.probing:
                self.cuda.undo_what_runs_early(self.base, self.spare, self.set_bytes, stream)
        with compiling(any_size=self.probing):
            self.run(self.sets[:1])
        if self.cuda:
            self.cuda.copy(self.host, self.base, self.set_bytes, TO_HOST, stream)
            self.cuda.call("cudaDeviceSynchronize")

    def seconds(self, steps: int) -> float:
        sets = itertools.islice(self.turns, steps)
        with never_compiling():
            if self.cuda:
                return self.cuda.seconds(lambda: self.run(sets), self.first_sum.stream)
            start = time.perf_counter()
            self.run(sets)
            return time.perf_counter() - start

    def first_step(self) -> list[object]:
        return [self.seconds(1), 0]


if __name__ == "__main__":
    serve(Job, list_kernels)
