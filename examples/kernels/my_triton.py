# accrue bench --kernel my_triton.py --pytorch PYTHON
import torch
import triton
import triton.language as tl
from accrue_bench import kernel


@triton.jit
def add(total: tl.tensor, term: tl.tensor, count: tl.int64, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = i < count
    tl.store(total + i, tl.load(total + i, inside) + tl.load(term + i, inside), inside)


@kernel("my triton", torch.from_dlpack, devices="cuda")
def launch(total: torch.Tensor, term: torch.Tensor) -> None:
    add[(triton.cdiv(len(total), 1024),)](total, term, len(total), BLOCK=1024)
