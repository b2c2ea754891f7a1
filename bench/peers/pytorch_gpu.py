"""PyTorch's side of the suite gpu: the work of bench/own/gpu_steps.cpp."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

HEAD_SIZE = 64


def causal(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    grouped = query.size(1) != key.size(1)
    return F.scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=grouped)


def as_heads(x: Tensor) -> Tensor:
    return x.unflatten(2, (-1, HEAD_SIZE)).transpose(1, 2)


def head_loss(x: Tensor, table: Tensor, ids: Tensor) -> Tensor:
    return F.cross_entropy(F.linear(x, table).flatten(0, 1), ids[:, 1:].flatten())


def gpt2_loss(leaves: list[Tensor], _: list[Tensor], ids: Tensor) -> Tensor:
    width = leaves[0].shape[1:]
    x = F.embedding(ids[:, :-1], leaves[0]) + leaves[1]
    for first in range(2, len(leaves) - 2, 12):
        norm1, qkv, out, norm2, up, down = (leaves[i : i + 2] for i in range(first, first + 12, 2))
        y = causal(*as_heads(F.linear(F.layer_norm(x, width, *norm1), *qkv)).chunk(3, 1))
        x = x + F.linear(y.transpose(1, 2).flatten(2), *out)
        y = F.gelu(F.linear(F.layer_norm(x, width, *norm2), *up), approximate="tanh")
        x = x + F.linear(y, *down)
    return head_loss(F.layer_norm(x, width, *leaves[-2:]), leaves[0], ids)


def lora_loss(leaves: list[Tensor], data: list[Tensor], ids: Tensor) -> Tensor:
    cos, sin, table = data[:3]

    def normed(x: Tensor, scale: Tensor) -> Tensor:
        return F.rms_norm(x, scale.shape, scale, 1e-5)

    def adapted(x: Tensor, weight: Tensor, down: Tensor, up: Tensor) -> Tensor:
        return as_heads(F.linear(x, weight) + F.linear(F.linear(x, down) * 2, up))

    def rotated(x: Tensor) -> Tensor:
        a, b = x.chunk(2, 3)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], 3)

    x = F.embedding(ids[:, :-1], table)
    for layer in range(len(leaves) // 4):
        scale1, query, key, value, out, scale2, gate, up, down = data[3 + 9 * layer :][:9]
        adapters = leaves[4 * layer :]
        y = normed(x, scale1)
        y = causal(
            rotated(adapted(y, query, *adapters[:2])),
            rotated(as_heads(F.linear(y, key))),
            adapted(y, value, *adapters[2:4]),
        )
        x = x + F.linear(y.transpose(1, 2).flatten(2), out)
        y = normed(x, scale2)
        x = x + F.linear(F.silu(F.linear(y, gate)) * F.linear(y, up), down)
    return head_loss(normed(x, data[-1]), table, ids)


class GpuJob:
    """Beside a simulated device it runs on the CPU, where only its check means anything."""

    def __init__(
        self, arguments: dict[str, str], leaves: list[Tensor], data: list[Tensor], right: Tensor
    ) -> None:
        self.simulated = arguments["simulated"] == "yes"
        self.device = torch.device("cpu" if self.simulated else arguments["device"])
        if not self.simulated:
            torch.cuda.set_device(self.device)
        self.right = right
        self.autocast = arguments["precision"] == "AMP"
        dtype = torch.float32 if self.autocast else torch.bfloat16
        self.leaves = [x.to(self.device, dtype).requires_grad_() for x in leaves]
        self.whole = arguments["work"] != "attention"
        if self.whole:
            self.micro_batches = data.pop(0).long().to(self.device).split(int(arguments["batch"]))
            self.optimizer = torch.optim.AdamW(self.leaves, lr=0, fused=True)
        self.data = [x.to(self.device, torch.bfloat16) for x in data]
        self.loss: Callable[..., Tensor] = lora_loss if arguments["work"] == "lora" else gpt2_loss
        if arguments["mode"] == "compiled":
            self.loss = torch.compile(self.loss, fullgraph=True, dynamic=False)
            self.step()

    def step(self) -> None:
        for leaf in self.leaves:
            leaf.grad = None
        if not self.whole:
            with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
                causal(*self.leaves).backward(self.data[0])
            return
        for ids in self.micro_batches:
            autocast = torch.autocast(self.device.type, torch.bfloat16) if self.autocast else None
            with autocast or contextlib.nullcontext():
                loss = self.loss(self.leaves, self.data, ids)
            (loss / len(self.micro_batches)).backward()
        self.optimizer.step()

    def check(self) -> None:
        self.step()
        found = torch.cat([leaf.grad.flatten().float() for leaf in self.leaves]).cpu()
        error = float((found - self.right).double().norm() / self.right.double().norm())
        if not error <= 0.1:
            raise RuntimeError(f"the gradient's error is {error:g}")

    def seconds(self, steps: int) -> float:
        """With the host's clock, from an idle device to an idle device."""
        self.wait()
        start = time.perf_counter()
        for _ in range(steps):
            self.step()
        self.wait()
        return time.perf_counter() - start

    def wait(self) -> None:
        if not self.simulated:
            torch.cuda.synchronize()

    def first_step(self) -> list[object]:
        """The time and the peak of two steps, so that the optimizer's state counts."""
        seconds = self.seconds(2)
        return [seconds, 0 if self.simulated else torch.cuda.max_memory_allocated()]
