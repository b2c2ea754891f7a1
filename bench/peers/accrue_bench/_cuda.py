"""The CUDA runtime that accrue uses. Memory and streams are shared with any other library's."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from ctypes import byref, c_void_p

TO_DEVICE, TO_HOST, WITHIN_DEVICE = 1, 2, 3


class Cuda:
    def __init__(self, arguments: dict[str, str]) -> None:
        self.library = ctypes.CDLL(arguments["cuda-library"])
        self.library.cudaGetErrorString.restype = ctypes.c_char_p
        self.index = int(arguments["device"].removeprefix("cuda:"))
        self.call("cudaSetDevice", self.index)

    def call(self, name: str, *arguments: object) -> None:
        """An int is passed in 64 bits, as addresses, sizes and streams need."""
        words = (c_void_p(x) if isinstance(x, int) else x for x in arguments)
        if status := getattr(self.library, name)(*words):
            raise RuntimeError(f"{name} failed: {self.library.cudaGetErrorString(status).decode()}")

    def create(self, name: str, *arguments: int) -> int:
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        return handle.value or 0

    def copy(self, to: int, source: int, size: int, kind: int, stream: int) -> None:
        self.call("cudaMemcpyAsync", to, source, size, kind, stream)
        self.call("cudaStreamSynchronize", stream)

    def undo_what_runs_early(self, address: int, spare: int, size: int, stream: int) -> None:
        """As the function of that name in bench/own/kernels.cpp."""
        self.copy(spare, address, size, WITHIN_DEVICE, stream)
        self.call("cudaLaunchHostFunc", stream, ctypes.CDLL(None).usleep, 20_000)
        self.call("cudaMemcpyAsync", address, spare, size, WITHIN_DEVICE, stream)

    def seconds(self, work: Callable[[], None], stream: int) -> float:
        """Between two events on `stream`, around what `work` queues there."""
        start, stop = self.create("cudaEventCreate"), self.create("cudaEventCreate")
        self.call("cudaEventRecord", start, stream)
        work()
        self.call("cudaEventRecord", stop, stream)
        self.call("cudaEventSynchronize", stop)
        milliseconds = ctypes.c_float()
        self.call("cudaEventElapsedTime", byref(milliseconds), start, stop)
        for event in start, stop:
            self.call("cudaEventDestroy", event)
        return milliseconds.value / 1e3
