"""The worker for PyTorch in Python: python pytorch.py THREADS

It answers the requests of bench/worker/protocol.h with the work of bench/own/transformer.cpp and
bench/own/gpu_steps.cpp, which leave the operands and the right results in the arena.
"""

from __future__ import annotations

import ctypes
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from accrue_bench._serve import ARENA, THREADS, Arguments, serve

# isort: split
import torch
import torch.nn.functional as F
from pytorch_gpu import GpuJob
from torch import Tensor

HEAD_SIZE = 64


def attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


def linear(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return F.linear(x, weight, bias)


def llama_loss(leaves: list[Tensor], ids: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    def normed(x: Tensor, scale: Tensor) -> Tensor:
        return F.rms_norm(x, scale.shape, scale, 1e-5)

    def heads(x: Tensor, weight: Tensor) -> Tensor:
        return F.linear(x, weight).unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2)

    def rotated(x: Tensor) -> Tensor:
        a, b = x.chunk(2, 3)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], 3)

    x = F.embedding(ids[:, :-1], leaves[0])
    for first in range(1, len(leaves) - 1, 9):
        scale1, query, key, value, out, scale2, gate, up, down = leaves[first : first + 9]
        y = normed(x, scale1)
        y = attention(rotated(heads(y, query)), rotated(heads(y, key)), heads(y, value))
        x = x + F.linear(y.transpose(1, 2).flatten(2), out)
        y = normed(x, scale2)
        x = x + F.linear(F.silu(F.linear(y, gate)) * F.linear(y, up), down)
    logits = F.linear(normed(x, leaves[-1]), leaves[0])
    return F.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())


def read_tensors(arena: BinaryIO) -> list[Tensor]:
    tensors = []
    for _ in range(int(arena.readline())):
        sizes = torch.Size(map(int, arena.readline().split()))
        values = torch.frombuffer(bytearray(arena.read(4 * sizes.numel())), dtype=torch.float32)
        tensors.append(values.view(sizes).clone())  # The copy is aligned.
    return tensors


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def read_arena() -> list[list[Tensor]]:
    """The leaves, the other operands, and the right results."""
    with open(f"/proc/self/fd/{ARENA}", "rb") as arena:
        if not arena.peek():
            raise RuntimeError("accrue failed before it gave the operands")
        return [read_tensors(arena) for _ in range(3)]


class Job:
    simulated = False

    def __init__(self, arguments: Arguments) -> None:
        leaves, data, self.expected = read_arena()
        self.whole = arguments["work"] == "step"
        self.autocast = arguments["precision"] == "AMP"
        dtype = torch.float32 if arguments["type"] == "f32" else torch.bfloat16
        self.tolerance = 1e-4 if dtype == torch.float32 else 0.05
        self.leaves = [(x if self.autocast else x.to(dtype)).requires_grad_() for x in leaves]
        self.micro_batches = data.pop(0).long().split(1) if self.whole else ()
        self.data = [x.to(dtype) for x in data]
        functions: dict[str, Callable[..., Tensor]] = {"linear": linear, "step": llama_loss}
        self.forward: Callable[..., Tensor] = functions.get(arguments["work"], attention)
        if arguments["mode"] == "compiled":
            # With fullgraph, what cannot be compiled is an error, and does not quietly run eagerly.
            self.forward = torch.compile(self.forward, fullgraph=True, dynamic=False)
            self.step()

    def step(self) -> list[Tensor]:
        """Returns the outputs that are to be checked."""
        for leaf in self.leaves:
            leaf.grad = None
        if not self.whole:
            y = self.run(*self.leaves)
            y.backward(self.data[0])
            return [y]
        for ids in self.micro_batches:
            (self.run(self.leaves, ids, *self.data) / len(self.micro_batches)).backward()
        return []

    def run(self, *operands: Tensor | list[Tensor]) -> Tensor:
        if not self.autocast:
            return self.forward(*operands)
        with torch.autocast("cpu", torch.bfloat16):
            return self.forward(*operands)

    def check(self) -> None:
        found = self.step() + [leaf.grad for leaf in self.leaves]
        for i, (result, right) in enumerate(zip(found, self.expected, strict=True)):
            error = float((result.detach().double() - right).norm() / right.double().norm())
            if not error <= self.tolerance:
                raise RuntimeError(
                    f"result {i} has a relative error of {error:g}, and may have {self.tolerance}"
                )

    def seconds(self, steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            self.step()
        return time.perf_counter() - start

    def first_step(self) -> list[object]:
        """Of attention. A short sequence goes first, so that start-up is not counted."""
        attention(*(x[:, :, :128].detach().requires_grad_() for x in self.leaves)).backward(
            self.data[0][:, :, :128]
        )
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = status_bytes("VmRSS")
        return [self.seconds(1), max(status_bytes("VmHWM") - before, 0)]


def make(arguments: Arguments) -> Job | GpuJob:
    if arguments["family"] != "gpu":
        return Job(arguments)
    leaves, data, (right,) = read_arena()
    return GpuJob(arguments, leaves, data, right)


def version() -> list[object]:
    return [f"{torch.__version__} {'with' if torch.backends.mkl.is_available() else 'without'} MKL"]


if __name__ == "__main__":
    torch.set_num_threads(THREADS)
    serve(make, version)
