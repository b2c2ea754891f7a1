"""torch.cuda for the fake devices. Most of its Python stays, over new versions of its C++."""

import ctypes
import functools
import os
import sys
import time
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from . import _memory
from ._imports import when_imported

# The stack that made each stream, by its device's index and its id.
stream_origins: dict[tuple[int, int], int] = {}
_native: ModuleType


def _index(device: object) -> int:
    index: int = torch.cuda._get_device_index(device, optional=True)
    return index


class Stream(torch.Stream):  # type: ignore[misc]
    def __new__(cls, device: object = None, priority: int = 0, **identity: int) -> Any:
        if "stream_id" in identity:
            return super().__new__(cls, **identity)
        index = _index(device)
        stream = super().__new__(cls, torch.device("cuda", index) if index >= 0 else "cuda")
        stream.priority = priority
        stream_origins[stream.device_index, stream.stream_id] = _native.current_stack()
        return stream

    priority = 0

    @staticmethod
    def priority_range() -> tuple[int, int]:
        return 0, -3

    @property
    def cuda_stream(self) -> int:
        return int(self.stream_id)

    @property
    def _as_parameter_(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.cuda_stream)

    def wait_event(self, event: torch.Event) -> None:
        event.wait(self)

    def wait_stream(self, stream: torch.Stream) -> None:
        self.wait_event(stream.record_event())

    def record_event(self, event: torch.Event | None = None) -> torch.Event:
        event = Event() if event is None else event
        event.record(self)
        return event

    def __repr__(self) -> str:
        return f"<torch.cuda.Stream device={self.device} cuda_stream={self.cuda_stream:#x}>"


class Event(torch.Event):  # type: ignore[misc]
    def __new__(
        cls,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> Any:
        event = super().__new__(cls, "cuda", enable_timing=enable_timing)
        event._is_timed = enable_timing
        return event

    _seconds: float | None = None

    def record(self, stream: torch.Stream | None = None) -> None:
        super().record(torch.cuda.current_stream() if stream is None else stream)
        self._seconds = time.perf_counter()

    def wait(self, stream: torch.Stream | None = None) -> None:
        super().wait(torch.cuda.current_stream() if stream is None else stream)

    def elapsed_time(self, end_event: "Event") -> float:
        """Some releases' torch.Event refuses a subclass here."""
        if not (self._is_timed and end_event._is_timed):
            raise ValueError("elapsed_time: both events need enable_timing=True")
        if self._seconds is None or end_event._seconds is None:
            raise ValueError("elapsed_time: both events must have been recorded")
        # On a GPU this is an error unless both are done, so what follows may count on that.
        self.synchronize()
        end_event.synchronize()
        return 1000 * (end_event._seconds - self._seconds)

    @property
    def cuda_event(self) -> int:
        return int(self.event_id)


def replace(**values: object) -> None:
    """torch.cuda's modules import names from each other, so each name is replaced in all."""
    modules = [each for name, each in sys.modules.items() if name.startswith("torch.cuda.")]
    for name, value in values.items():
        setattr(torch.cuda, name, value)
        for module in modules:
            if name in vars(module):
                setattr(module, name, value)


def _exchange_device(index: int) -> int:
    if index < 0:
        return -1
    old: int = _native.get_device()
    _native.set_device(index)
    return old


def _stream(index: int, stream_id: int) -> tuple[int, int, int]:
    device_type = int(torch._C._autograd.DeviceType.CUDA)
    return stream_id, _native.get_device() if index < 0 else index, device_type


def _properties(index: int) -> SimpleNamespace:
    """An A100's, but for the name."""
    return SimpleNamespace(
        name="accrue fake GPU",
        gcnArchName="accrue fake GPU",
        uuid=f"00000000-0000-0000-0000-{index:012}",
        major=8,
        minor=0,
        total_memory=_native.DEVICE_BYTES,
        multi_processor_count=108,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=49152,
        shared_memory_per_block_optin=166912,
        shared_memory_per_multiprocessor=167936,
        max_threads_per_block=1024,
        clock_rate=1_410_000,
        memory_clock_rate=1_593_000,
        memory_bus_width=5120,
        pci_domain_id=0,
        pci_bus_id=index,
        pci_device_id=0,
        warp_size=32,
        L2_cache_size=40 << 20,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def count_visible_devices() -> int:
    names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return sum(name.strip() not in ("", "-1") for name in names)


def _seed_devices_last() -> None:
    """torch.manual_seed seeds them first, and they share the CPU's generator only if it matches."""
    manual_seed = torch.manual_seed

    @functools.wraps(manual_seed)
    def seed_all(seed: int) -> Any:
        generator = manual_seed(seed)
        torch.cuda.manual_seed_all(seed)
        return generator

    torch.manual_seed = torch.random.manual_seed = seed_all


def _returning(value: object = None) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


class _Nvtx:
    """There is no profiler to hear of ranges."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return _returning(0)


def _replace_python(native: ModuleType, devices: int) -> None:
    runtime = SimpleNamespace(
        cudaError=SimpleNamespace(success=0),
        cudaProfilerStart=_returning(0),
        cudaProfilerStop=_returning(0),
        cudaHostRegister=lambda address, size, flags: native.set_pinned(address, size) or 0,
        cudaHostUnregister=lambda address: native.set_pinned(address, 0) or 0,
        cudaMemGetInfo=lambda index: _memory.free_and_total(native, index),
    )
    replace(
        Stream=Stream,
        Event=Event,
        is_available=lambda: True,
        # A program may still narrow the choice, after it has imported torch.
        device_count=lambda: min(devices, count_visible_devices() or devices),
        get_arch_list=lambda: ["sm_80"],
        default_generators=tuple(native.default_generator(i) for i in range(devices)),
        _initialized=True,
        _is_in_bad_fork=lambda: False,
        _exchange_device=_exchange_device,
        # torch.compile needs the two to be different functions.
        _maybe_exchange_device=lambda index: _exchange_device(index),
        _get_device_properties=_properties,
        _cuda_isCurrentStreamCapturing=lambda: False,
        _cudart=runtime,
        _nvtx=_Nvtx(),
    )


def _bindings(native: ModuleType) -> dict[str, Callable[..., Any]]:
    """Replacements for torch._C._cuda_*, by the rest of their names."""
    return {
        "getDevice": native.get_device,
        "setDevice": native.set_device,
        "getCurrentStream": lambda index: _stream(index, native.get_stream(index)),
        "getCurrentRawStream": native.get_stream,
        "getDefaultStream": lambda index: _stream(index, 0),
        "setStream": lambda stream_id, device_index, device_type: native.set_stream(
            device_index, stream_id
        ),
        "synchronize": lambda: native.synchronize(-1),
        "canDeviceAccessPeer": lambda device, peer: device != peer,
        "hasPrimaryContext": _returning(True),
        "isCurrentStreamCapturing": _returning(False),
        "get_sync_debug_mode": _returning(0),
        **dict.fromkeys(
            ("init", "sleep", "ipc_collect", "set_sync_debug_mode", "clearCublasWorkspaces"),
            _returning(),
        ),
    }


def _pose_as_cuda_build() -> None:
    """Programs read these to learn what they may use, and a CUDA build would ask the driver."""
    torch.version.cuda = torch.version.cuda or "12.8"
    torch._C._has_cudnn = False
    torch.backends.cudnn.m.version = _returning()
    torch.backends.cudnn.m.is_acceptable = _returning(False)
    torch.backends.cuda.is_built = _returning(True)
    for kernel in ("flash", "mem_efficient", "cudnn"):
        setattr(torch._C, f"_can_use_{kernel}_attention", _returning(False))
    when_imported(
        "torch.utils._triton", lambda module: vars(module).update(has_triton=_returning(False))
    )
    # DeepSpeed would otherwise ask nvcc for its version, when it is imported.
    os.environ.setdefault("DS_IGNORE_CUDA_DETECTION", "1")


def install(native: ModuleType, devices: int) -> None:
    global _native
    _native = native
    _replace_python(native, devices)
    for name, function in (_bindings(native) | _memory.bindings(native)).items():
        setattr(torch._C, f"_cuda_{name}", function)
    _memory.install(native)
    _seed_devices_last()
    _pose_as_cuda_build()
