"""An "nccl" back end, and the copies of DataParallel.

A group that asks for NCCL gets Gloo. native/collectives.h orders its work as NCCL would.
"""

import functools
import inspect
import struct
from collections.abc import Sequence
from datetime import timedelta
from types import ModuleType, SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from ._imports import when_imported


class ProcessGroupNCCL:
    """Programs name it for its options, none of which matter here."""

    class Options(SimpleNamespace):
        def __init__(self, is_high_priority_stream: bool = False) -> None:
            super().__init__(
                is_high_priority_stream=is_high_priority_stream, config=SimpleNamespace()
            )


class _PhiloxStates:
    """torch.cuda for DTensor, which gives each shard its own offset in a generator's state."""

    def __getattr__(self, name: str) -> Any:
        return getattr(torch.cuda, name)

    def get_rng_state(self, device: object = None) -> Tensor:
        generator = torch.cuda.default_generators[torch.cuda._get_device_index(device, True)]
        state = struct.pack("QQ", generator.initial_seed(), generator.get_offset())
        return torch.frombuffer(bytearray(state), dtype=torch.uint8)


def split_group(parent_pg: Any = None, split_ranks: Any = (), *args: Any, **options: Any) -> Any:
    """NCCL splits a communicator, where Gloo has to make new ones."""
    distributed = torch.distributed
    parent = parent_pg or distributed.group.WORLD
    members, ours = distributed.get_process_group_ranks(parent), None
    is_partial = parent is not distributed.group.WORLD
    for part in split_ranks:
        ranks = [members[each] for each in part]
        group = distributed.new_group(ranks, use_local_synchronization=is_partial)
        ours = group if distributed.get_rank() in ranks else ours
    return ours


def _replace_nccl(c10d: ModuleType) -> None:
    make_group = c10d._new_process_group_helper

    @functools.wraps(make_group)
    def make_group_over_gloo(*args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(make_group).bind(*args, **kwargs)
        asked = call.arguments["backend"]
        config = c10d.BackendConfig(asked)
        backends = config.get_device_backend_map()
        if "nccl" not in backends.values():
            return make_group(*args, **kwargs)

        pairs = (f"{kind}:{name.replace('nccl', 'gloo')}" for kind, name in backends.items())
        device = call.arguments.get("device_id")
        call.arguments.update(backend=",".join(pairs), backend_options=None, device_id=None)
        group, store = make_group(*call.args, **call.kwargs)
        if group in c10d._world.pg_map:  # This rank is a member.
            c10d._world.pg_map[group] = (asked, store)
            c10d._world.pg_backend_config[group] = str(config)
            group.bound_device_id = device
            group._set_default_backend(c10d.ProcessGroup.BackendType.GLOO)
        return group, store

    vars(c10d).update(
        _new_process_group_helper=make_group_over_gloo,
        _get_split_source=lambda *args: None,
        _NCCL_AVAILABLE=True,
        default_pg_nccl_timeout=timedelta(minutes=10),
    )
    for module in (c10d, torch.distributed):
        vars(module).setdefault("ProcessGroupNCCL", ProcessGroupNCCL)
        vars(module).update(split_group=split_group)


def broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(torch.device("cuda", each), non_blocking=True) for each in devices]


def broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[tensor.to(torch.device("cuda", each)) for tensor in tensors] for each in devices]


def scatter(
    tensor: Tensor,
    devices: Sequence[int],
    sizes: Sequence[int] | None,
    dim: int,
    streams: Sequence[torch.Stream | None] | None,
) -> list[Tensor]:
    chunks = tensor.split(list(sizes), dim) if sizes else tensor.chunk(len(devices), dim)
    copies = []
    for i, chunk in enumerate(chunks):
        with torch.cuda.stream(streams[i] if streams else None):
            copies += broadcast(chunk, [devices[i]])
    return copies


def gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    device = torch.device("cpu") if destination == -1 else torch.device("cuda", destination)
    return torch.cat([each.to(device) for each in tensors], dim)


def install() -> None:
    vars(torch._C).update(
        _broadcast=broadcast,
        _broadcast_coalesced=broadcast_coalesced,
        _scatter=scatter,
        _gather=gather,
    )
    torch.cuda.nccl.is_available = lambda tensors: False
    torch.cuda.nccl.version = lambda: (2, 27, 3)
    when_imported("torch.distributed.distributed_c10d", _replace_nccl)
    when_imported(
        "torch.distributed.device_mesh", lambda mesh: vars(mesh).update(split_group=split_group)
    )
    when_imported(
        "torch.distributed.tensor._random",
        lambda random: vars(random).update(_get_device_handle=lambda *args: _PhiloxStates()),
    )
