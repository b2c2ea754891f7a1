"""Storages on the fake devices, and torch.cuda's memory statistics."""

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


def install(native: ModuleType) -> None:
    functions = {
        "memoryStats": lambda index: statistics(native, index),
        "resetPeakMemoryStats": lambda index: native.reset_memory_stats(index, True),
        "resetAccumulatedMemoryStats": lambda index: native.reset_memory_stats(index, False),
        "emptyCache": lambda: None,
        "setMemoryFraction": lambda fraction, index: None,
        "getMemoryFraction": lambda index: 1.0,
        "getAllocatorBackend": lambda: "native",
    }
    for name, function in functions.items():
        setattr(torch._C, f"_cuda_{name}", function)
    _install_storages(native)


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
