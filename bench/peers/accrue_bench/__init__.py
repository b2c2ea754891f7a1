"""Enters a Python function in `accrue bench`, which puts this package on the path of your file."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

__all__ = ["kernel"]

_Function = TypeVar("_Function", bound=Callable[..., object])


class _Kernel(NamedTuple):
    name: str
    types: str
    device: str
    strided: bool
    from_dlpack: Callable[[Any], Any]
    function: Callable[..., object]


_kernels: list[_Kernel] = []


def kernel(
    name: str,
    from_dlpack: Callable[[Any], Any],
    *,
    types: str = "f32",
    devices: str = "cpu",
    strided: bool = False,
) -> Callable[[_Function], _Function]:
    """Marks a function of two one-dimensional tensors that adds the second to the first in place.

    `from_dlpack` makes those tensors, as torch.from_dlpack does. `types` is what --types takes, and
    `devices` is "cpu", "cuda" or "cpu cuda". With `strided`, the second tensor may have a stride.
    """
    if not isinstance(types, str) or not types.split():
        raise ValueError(f"types must be a string such as 'f32 f32+=bf16', and is {types!r}")
    if not isinstance(devices, str) or not set() < set(devices.split()) <= {"cpu", "cuda"}:
        raise ValueError(f"devices must be 'cpu', 'cuda' or 'cpu cuda', and is {devices!r}")

    def enter(function: _Function) -> _Function:
        for device in devices.split():
            _kernels.append(_Kernel(name, types, device, strided, from_dlpack, function))
        return function

    return enter
