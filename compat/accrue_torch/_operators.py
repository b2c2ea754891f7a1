"""The CPU's versions of the composite operators that take a path of their own on CUDA."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
_CPU = torch.DispatchKeySet(torch.DispatchKey.CPU)
_library = torch.library.Library("aten", "IMPL")


def _cpu_picks_flash(*args: Any, **options: Any) -> bool:
    """The choice looks at no data, so our tensors serve. A program may have ruled out the plain
    formula, in favour of a kernel that only CUDA has."""
    was_allowed = torch._C._get_math_sdp_enabled()
    torch._C._set_sdp_use_math(True)
    try:
        choice = aten._fused_sdp_choice.default.redispatch(_CPU, *args, **options)
    finally:
        torch._C._set_sdp_use_math(was_allowed)
    return bool(choice == int(torch._C._SDPBackend.FLASH_ATTENTION))


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    options = {"scale": scale, "enable_gqa": enable_gqa}
    is_flash = _cpu_picks_flash(query, key, value, attn_mask, dropout_p, is_causal, **options)
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        zeros = torch.zeros_like(attn_mask, dtype=query.dtype)
        attn_mask = zeros.masked_fill(attn_mask.logical_not(), -torch.inf)
    if is_flash and query.dim() == 4:
        return torch._scaled_dot_product_flash_attention_for_cpu(
            query, key, value, dropout_p, is_causal, attn_mask=attn_mask, scale=scale
        )[0]
    return torch._scaled_dot_product_attention_math(
        query, key, value, attn_mask, dropout_p, is_causal, **options
    )[0]


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    if not 0 <= p <= 1:
        raise RuntimeError(f"dropout probability has to be between 0 and 1, but got {p}")
    if p == 0 or not train or input.numel() == 0:
        return input
    return input * (0 if p == 1 else torch.empty_like(input.real).bernoulli_(1 - p).div_(1 - p))


def softmax_by(kernel: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """CUDA's kernel widens float16 as it goes, and the CPU's cannot."""

    def softmax(input: Tensor, dim: int, dtype: torch.dtype | None = None) -> Tensor:
        return kernel(input if dtype is None else input.to(dtype), dim, False)

    return softmax


def histogram(input: Tensor, *args: Any) -> Tensor:
    """CUDA's kernel takes integers too."""
    values = input.detach() if input.is_floating_point() else input.double()
    return torch.histc(values, *args, out=values.new_empty(0)).to(input.dtype)


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


def lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cell: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    gates = _biased(hidden_gates, hidden_bias) + _biased(input_gates, input_bias)
    admit, forget, candidate, emit = gates.chunk(4, 1)
    cell = forget.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * cell.tanh(), cell, gates


def gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hidden: Tensor,
    input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    new, old = (
        _biased(input_gates, input_bias).chunk(3, 1),
        _biased(hidden_gates, hidden_bias).chunk(3, 1),
    )
    reset, update = (old[0] + new[0]).sigmoid(), (old[1] + new[1]).sigmoid()
    candidate = (new[2] + old[2] * reset).tanh()
    return (hidden - candidate) * update + candidate, update


def install() -> None:
    kernels: dict[str, Callable[..., Any]] = {
        "scaled_dot_product_attention": attention,
        "dropout": dropout,
        "histc": histogram,
        "_lazy_clone": torch.clone,
        "softmax.int": softmax_by(torch._softmax),
        "log_softmax.int": softmax_by(torch._log_softmax),
        "_thnn_fused_lstm_cell": lstm_cell,
        "_thnn_fused_gru_cell": gru_cell,
    }
    for question in filter(partial(hasattr, aten), ("_use_cudnn_ctc_loss", "_use_miopen_ctc_loss")):
        kernels[question] = kernels[f"{question}.Tensor"] = lambda *args: False
    if hasattr(aten, "_fused_rms_norm"):
        kernels["_fused_rms_norm"] = aten._fused_rms_norm.default.decompose
    torch._C._jit_override_can_fuse_on_gpu(False)  # TorchScript would compile CUDA kernels.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel has been replaced.
        for name, kernel in kernels.items():
            # Above autograd, so that it differentiates their parts. Inference mode skips that key.
            for key in ("AutogradCUDA", "CUDA"):
                _library.impl(name, kernel, key, allow_override=True)
