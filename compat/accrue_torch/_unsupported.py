"""Stops a run that reaches code which would work on the devices without being seen."""

import functools
from collections.abc import Callable
from importlib.machinery import ExtensionFileLoader
from types import ModuleType
from typing import Any, NoReturn

import torch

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
    "green contexts": ("GreenContext",),
    "a kernel compiled from CUDA source": ("_compile_kernel",),
    "a direct call of cuBLAS": ("current_blas_handle",),
}


def install(native: ModuleType, refuse: Callable[[str], NoReturn]) -> None:
    def refusal(feature: str) -> Callable[..., NoReturn]:
        return lambda *args, **kwargs: refuse(feature)

    for feature, names in FEATURES.items():
        for name in filter(vars(torch.cuda).__contains__, names):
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

    def refuse_inductor(module: ModuleType) -> None:
        compile_graph = module.compile_fx

        @functools.wraps(compile_graph)
        def compile_unless_cuda(graph: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            values = [
                [node.meta.get(key) for node in graph.graph.nodes]
                for key in ("example_value", "val")
            ]
            if torch.utils._pytree.tree_any_only(
                torch.Tensor, lambda x: x.is_cuda, [inputs, values]
            ):
                refuse(
                    'torch.compile with inductor (pass backend="aot_eager", or set TORCHDYNAMO_DISABLE=1)'
                )
            return compile_graph(graph, inputs, *args, **kwargs)

        vars(module).update(compile_fx=compile_unless_cuda)

    when_imported("torch._inductor.compile_fx", refuse_inductor)
    triton = refusal("a Triton kernel")
    when_imported("triton.runtime.jit", lambda module: setattr(module.JITFunction, "run", triton))
    when_imported(
        "triton.runtime.autotuner", lambda module: setattr(module.Autotuner, "run", triton)
    )

    # A library's operators run on their CPU kernels, or are refused.
    def taking_over(load: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(load)(
            lambda *args, **kwargs: native.take_over_after(lambda: load(*args, **kwargs))
        )

    type(torch.ops).load_library = taking_over(type(torch.ops).load_library)
    ExtensionFileLoader.create_module = taking_over(ExtensionFileLoader.create_module)  # type: ignore[method-assign]
