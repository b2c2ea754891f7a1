"""Lends memory to any library that has a from_dlpack."""

from __future__ import annotations

import ctypes
import struct
from dataclasses import dataclass

LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = ctypes.c_void_p
FREE = ctypes.cast(LIBC.free, ctypes.c_void_p).value
new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))

CPU, CUDA = 1, 2
LEGACY_STREAM = 1  # The same number in DLPack and in CUDA.
CODES_AND_BITS = {"f16": (2, 16), "bf16": (4, 16), "f32": (2, 32), "f64": (2, 64)}


@dataclass
class Array:
    address: int
    count: int
    stride: int
    type: str
    device: tuple[int, int]
    stream: int = LEGACY_STREAM
    """The one on which the borrower said that it will work."""

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device

    def __dlpack__(
        self, stream: int | None = None, max_version: tuple[int, int] | None = None, **_: object
    ) -> object:
        if stream is not None and stream > 0:
            self.stream = stream
        # One block holds dlpack.h's structure and then the shape and stride, so `free` deletes it.
        block = LIBC.malloc(112)
        shape, strides = block + 96, block + 104
        dtype = (*CODES_AND_BITS[self.type], 1)
        tensor = struct.pack("PiiiBBHPPQ", self.address, *self.device, 1, *dtype, shape, strides, 0)
        if max_version and max_version[0] >= 1:
            name, managed = b"dltensor_versioned", struct.pack("IIPPQ", 1, 0, 0, FREE, 0) + tensor
        else:
            name, managed = b"dltensor", tensor + struct.pack("PP", 0, FREE)
        ctypes.memmove(block, struct.pack("96sqq", managed, self.count, self.stride), 112)
        return new_capsule(block, name, None)
