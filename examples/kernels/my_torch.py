# accrue bench --kernel my_torch.py --pytorch PYTHON
import torch
from accrue_bench import kernel


@kernel("my torch", torch.from_dlpack, types="f32 f32+=bf16", devices="cpu cuda", strided=True)
def add(total: torch.Tensor, term: torch.Tensor) -> None:
    total.add_(term)
