# accrue bench --kernel my_compiled.py --pytorch PYTHON
import torch
from accrue_bench import kernel


@kernel("my compiled", torch.from_dlpack, devices="cpu cuda")
@torch.compile(fullgraph=True)
def add(total: torch.Tensor, term: torch.Tensor) -> None:
    total.add_(term)
