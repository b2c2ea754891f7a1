"""Stops a run that reaches code which would work on the devices without being seen."""

import functools
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from types import ModuleType
from typing import Any, NoReturn

import torch
from torch.utils._pytree import tree_any_only

from . import _cuda
from ._imports import when_imported

# Names in torch.cuda.
FEATURES = {
    "CUDA graphs": ("CUDAGraph", "graph", "graph_pool_handle", "make_graphed_callables"),
    "a stream from outside PyTorch": ("ExternalStream", "get_stream_from_external"),
    "a memory pool or allocator of the program's own": (
        "MemPool",
        "CUDAPluggableAllocator",
        "caching_allocator_alloc",
    ),
    "memory snapshots": ("memory_snapshot",),
    "green contexts": ("GreenContext",),
    "a kernel compiled from CUDA source": ("_compile_kernel",),
    "a direct call of cuBLAS": ("current_blas_handle",),
}
UNCOMPILED = "(set TORCHDYNAMO_DISABLE=1 to check the code uncompiled)"

Refuse = Callable[[str], NoReturn]


def install(native: ModuleType, refuse: Refuse) -> None:
    def refusal(feature: str) -> Callable[..., NoReturn]:
        return lambda *args, **kwargs: refuse(feature)

    for feature, names in FEATURES.items():
        for name in set(names) & set(vars(torch.cuda)):
            refusing = refusal(f"{feature} (torch.cuda.{name})")
            if isinstance(getattr(torch.cuda, name), type):
                getattr(torch.cuda, name).__new__ = staticmethod(refusing)
            else:
                _cuda.replace(**{name: refusing})
    if hasattr(torch.accelerator, "Graph"):
        torch.accelerator.Graph.__new__ = staticmethod(refusal("CUDA graphs"))
    torch._C._cuda_jiterator_compile_and_launch_kernel = refusal("jiterator kernels")
    torch.UntypedStorage._share_cuda_ = refusal("a CUDA tensor shared between processes")
    _cuda.Event.ipc_handle = refusal("a CUDA event shared between processes")

    torch.distributed.ProcessGroup._start_coalescing = refusal("a coalesced group of NCCL calls")

    triton = refusal("a Triton kernel")
    when_imported("triton.runtime.jit", lambda jit: setattr(jit.JITFunction, "run", triton))
    when_imported("triton.runtime.autotuner", lambda tuner: setattr(tuner.Autotuner, "run", triton))
    when_imported("torch._inductor.compile_fx", lambda module: _refuse_inductor(module, refuse))
    # The other back ends run a graph from which its streams may have been dropped.
    compiled_stream = refusal(f"a change of stream inside torch.compile {UNCOMPILED}")
    when_imported(
        "torch._dynamo.variables",
        lambda variables: setattr(variables.StreamContextVariable, "enter", compiled_stream),
    )
    _watch_libraries(native)


def _refuse_inductor(module: ModuleType, refuse: Refuse) -> None:
    compile_graph = module.compile_fx

    @functools.wraps(compile_graph)
    def compile_unless_cuda(graph: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        values = [each.meta.get("example_value") for each in graph.graph.nodes]
        if tree_any_only(torch.Tensor, lambda x: x.is_cuda, [inputs, values]):
            refuse(f"torch.compile with inductor {UNCOMPILED}")
        return compile_graph(graph, inputs, *args, **kwargs)

    vars(module).update(compile_fx=compile_unless_cuda)


def _watch_libraries(native: ModuleType) -> None:
    """The operators of a library that is loaded later run on their CPU kernels, or are refused."""

    def wrap(owner: type, name: str) -> None:
        load = getattr(owner, name)

        @functools.wraps(load)
        def load_and_take_over(*args: Any, **kwargs: Any) -> Any:
            return native.take_over_after(functools.partial(load, *args, **kwargs))

        setattr(owner, name, load_and_take_over)

    wrap(type(torch.ops), "load_library")
    wrap(ExtensionFileLoader, "create_module")
