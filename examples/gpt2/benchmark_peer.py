"""The training loop of examples/gpt2 in PyTorch, with its flags and its lines, for gpt2.py.

It takes the fastest settings that we know for eager float32 training on a CPU.
"""

from __future__ import annotations

import argparse
import resource
import time
from pathlib import Path

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--model", "--tokens"):
        parser.add_argument(flag, type=Path, required=True)
    for flag in ("--window", "--steps", "--threads"):
        parser.add_argument(flag, type=int, required=True)
    parser.add_argument("--lr", type=float, required=True)
    arguments = parser.parse_args()

    torch.set_num_threads(arguments.threads)
    model_class = transformers.GPT2LMHeadModel  # Naming it is what imports it.
    blas = "MKL" if torch.backends.mkl.is_available() else "no MKL"
    print(f"{torch.__version__} with {blas}, transformers {transformers.__version__}")
    print(f"imports {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss} KiB")

    # The published gelu_new is the same function, but composed of several operations.
    model = model_class.from_pretrained(
        arguments.model, attn_implementation="sdpa", activation_function="gelu_pytorch_tanh"
    ).eval()
    optimizer = torch.optim.AdamW(model.parameters(), lr=arguments.lr, fused=True)
    lines = arguments.tokens.read_text().splitlines()
    rows = torch.tensor([[int(word) for word in line.split()] for line in lines])
    windows = rows.split(arguments.window)

    for step in range(arguments.steps):
        start = time.perf_counter()
        window = windows[step % len(windows)]
        optimizer.zero_grad()
        total = 0.0
        for ids in window:
            logits = model(ids[None, :-1], use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[1:]) / len(window)
            del logits
            loss.backward()
            total += loss.item()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()
        print(f"step {step + 1}  loss {total:.6f}  {time.perf_counter() - start:.3f} s")


if __name__ == "__main__":
    main()
