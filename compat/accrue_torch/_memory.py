"""Constructors of storages and tensors on the fake devices, and torch.cuda's memory statistics."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

POOLS = ("all", "small_pool", "large_pool")
FIELDS = ("current", "peak", "allocated", "freed")
COUNTERS = ("alloc_retries", "ooms", "sync_all_streams", "device_alloc", "device_free")


def statistics(native: ModuleType, index: int) -> dict[str, Any]:
    """Nothing is cached, so nothing is split, oversize or tried again."""
    zeros = [(0, 0, 0, 0)] * len(POOLS)
    counted = {"inactive_split": zeros, "inactive_split_bytes": zeros, **native.memory_stats(index)}
    return {
        **{
            name: {
                pool: dict(zip(FIELDS, values, strict=True))
                for pool, values in zip(POOLS, pools, strict=True)
            }
            for name, pools in counted.items()
        },
        **{f"num_{name}": 0 for name in COUNTERS},
        **{f"oversize_{name}": dict.fromkeys(FIELDS, 0) for name in ("allocations", "segments")},
        "max_split_size": -1,
    }


def free_and_total(native: ModuleType, index: int) -> tuple[int, int]:
    used = statistics(native, index)["reserved_bytes"]["all"]["current"]
    return native.DEVICE_BYTES - used, native.DEVICE_BYTES


def bindings(native: ModuleType) -> dict[str, Callable[..., Any]]:
    """Replacements for torch._C._cuda_*, by the rest of their names."""
    return {
        "memoryStats": lambda index: statistics(native, index),
        "resetPeakMemoryStats": lambda index: native.reset_memory_stats(index, True),
        "resetAccumulatedMemoryStats": lambda index: native.reset_memory_stats(index, False),
        "emptyCache": lambda: None,
        "hostMemoryStats": dict,
        "record_memory_history": lambda *options: None,
        "record_memory_history_legacy": lambda *options: None,
        "setMemoryFraction": lambda fraction, index: None,
        "getMemoryFraction": lambda index: 1.0,
        "getAllocatorBackend": lambda: "native",
    }


def install(native: ModuleType) -> None:
    torch._C._host_emptyCache = torch._C._accelerator_emptyHostCache = lambda: None
    _install_storages(native)
    if not torch._C._has_cuda:
        _install_tensor_types()


def _install_storages(native: ModuleType) -> None:
    """These two call CUDA's allocator by name, or refuse if it was not built."""
    base = torch._C.StorageBase

    def new(cls: type, *args: Any, **options: Any) -> Any:
        device = options.get("device")
        if device is None or torch.device(device).type != "cuda":
            return base.__new__(cls, *args, **options)
        contents = args[0] if args else 0
        make = torch.empty if isinstance(contents, int) else torch.tensor
        with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
            return make(contents, dtype=torch.uint8, device=device).untyped_storage()

    def resize_(storage: torch.UntypedStorage, size: int) -> Any:
        if storage.device.type != "cuda":
            return base.resize_(storage, size)
        native.resize_storage(storage, size)
        return storage

    torch.UntypedStorage.__new__ = staticmethod(new)
    torch.UntypedStorage.resize_ = resize_


class _TensorType(type):
    """Stands for torch.cuda.FloatTensor and its kin, which a CPU build does not let one call."""

    original: Any

    def __call__(cls, *args: Any, device: object = "cuda") -> Any:
        return torch.empty(0, dtype=cls.original.dtype, device=device).new(*args)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.original)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.original, name)


def _install_tensor_types() -> None:
    for name, original in list(vars(torch.cuda).items()):
        if isinstance(original, type(torch.FloatTensor)):
            # Tensor.type() goes by the class's name.
            setattr(torch.cuda, name, _TensorType(f"torch.cuda.{name}", (), {"original": original}))
