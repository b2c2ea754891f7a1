#!/usr/bin/env python3
"""Checks the example's gradients and loss curve against Hugging Face's GPT-2 on PyTorch.

PyTorch takes the whole batch at once, and the example takes it in several different splits.
Gradients are compared with PyTorch's in float64, because its float32 ones can be further than the
tolerance from those. The distance from both is printed.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

try:
    import torch
    import transformers
    from safetensors.torch import load_file
except ImportError as missing:
    sys.exit(f"error: {missing}. Run: pip install torch transformers")

PROGRAM = Path(__file__).resolve().parents[2] / "build/release/examples/gpt2/gpt2"
TOLERANCE = 1e-4
STEPS = 10
LEARNING_RATE = 5e-5
LENGTHS = (24, 2, 13, 7, 18)
# Sequences in a micro-batch, and micro-batches in a window. The last window is never filled.
SPLITS = {"5": (5, 1), "1+1+1+1+1": (1, 5), "2+2+1": (2, 3), "3+2, flushed": (3, 8)}

Gradients = dict[str, torch.Tensor]


@dataclass(frozen=True)
class Result:
    gradients: Gradients  # of the first step
    losses: list[float]


def choose_batch(path: Path) -> list[list[int]]:
    try:
        rows = [[int(word) for word in line.split()] for line in path.read_text().splitlines()]
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot read {path}: {error}. Run prepare.py on its folder.")
    rows = [row for row in rows if len(row) > max(LENGTHS)]
    if len(rows) < len(LENGTHS):
        sys.exit(f"error: {path} has too few long sequences. Give prepare.py a longer text.")
    return [row[: length + 1] for row, length in zip(rows, LENGTHS, strict=False)]


def load_model(folder: Path) -> torch.nn.Module:
    return transformers.GPT2LMHeadModel.from_pretrained(folder).eval()  # eval turns dropout off


def loss_of(model: torch.nn.Module, batch: list[list[int]]) -> torch.Tensor:
    rows = [torch.tensor(row) for row in batch]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    # The model's own loss would round float64 logits to float32.
    logits = model(labels.clamp(min=0), attention_mask=labels >= 0).logits
    return torch.nn.functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten())


def float64_gradients(folder: Path, batch: list[list[int]]) -> Gradients:
    model = load_model(folder).double()
    loss_of(model, batch).backward()
    return {name: parameter.grad.float() for name, parameter in model.named_parameters()}


def train_pytorch(folder: Path, batch: list[list[int]]) -> Result:
    model = load_model(folder)
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)
    result = Result({}, [])
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        loss.backward()
        if step == 0:
            result.gradients.update({name: p.grad.clone() for name, p in model.named_parameters()})
        optimizer.step()
        result.losses.append(loss.item())
    with torch.no_grad():
        result.losses.append(loss_of(model, batch).item())
    return result


def train_accrue(
    arguments: argparse.Namespace, batch: list[list[int]], split: tuple[int, int], scratch: Path
) -> Result:
    (scratch / "tokens").write_text("".join(" ".join(map(str, row)) + "\n" for row in batch))
    flags = {
        "model": arguments.model,
        "tokens": scratch / "tokens",
        "gradients": scratch / "gradients",
        "output": scratch / "tuned",
        "micro-batch-size": split[0],
        "window": split[1],
        "steps": STEPS,
        "lr": LEARNING_RATE,
        "max-norm": "inf",  # Clipping would hide a wrong scale.
        "device": arguments.device,
        "threads": torch.get_num_threads(),
    }
    command = [arguments.program, *(f"--{flag}={value}" for flag, value in flags.items())]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}error: {arguments.program} ended with status {done.returncode}.")
    losses = [float(loss) for loss in re.findall(r"^step .* loss (\S+)", done.stdout, re.M)]
    with torch.no_grad():
        losses.append(loss_of(load_model(scratch / "tuned"), batch).item())
    return Result(load_file(scratch / "gradients"), losses)


def relative_error(found: torch.Tensor, wanted: torch.Tensor) -> float:
    """The larger of the errors in the 2-norm and in the maximum norm."""
    difference, size = (found - wanted).abs_(), wanted.abs()
    errors = [
        (difference.square().sum() / size.square().sum()).sqrt(),
        difference.max() / size.max(),
    ]
    return float(torch.stack(errors).max().nan_to_num(nan=torch.inf))


def worst_gradient(found: Gradients, wanted: Gradients) -> tuple[float, str]:
    return max((relative_error(found[name], wanted[name]), name) for name in wanted)


def compare(label: str, ours: Result, peer: Result, exact: Gradients) -> bool:
    curve = [abs(a - b) / b for a, b in zip(ours.losses, peer.losses, strict=True)]
    error, name = worst_gradient(ours.gradients, exact)
    good = all(each <= TOLERANCE for each in (error, *curve))
    print(
        f"{label:13} {'ok' if good else 'DIFFERS'}: loss {curve[0]:.1e}, curve {max(curve):.1e}, "
        f"gradients {error:.1e} in {name} "
        f"(from float32: {worst_gradient(ours.gradients, peer.gradients)[0]:.1e})",
        flush=True,
    )
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder that prepare.py filled")
    parser.add_argument("--program", type=Path, default=PROGRAM, help="the built example")
    parser.add_argument("--device", default="cpu", help="for the example; PyTorch uses the CPU")
    arguments = parser.parse_args()
    if not arguments.program.is_file():
        sys.exit(f"error: there is no {arguments.program}. Build it, or pass --program.")
    transformers.logging.disable_progress_bar()

    batch = choose_batch(arguments.model / "tokens.txt")
    exact = float64_gradients(arguments.model, batch)
    peer = train_pytorch(arguments.model, batch)
    print(f"PyTorch {torch.__version__}: loss", *(f"{loss:.4f}" for loss in peer.losses))
    error, name = worst_gradient(peer.gradients, exact)
    print(f"Its float32 gradients differ from its float64 ones by {error:.1e}, in {name}.")
    print(f"Our worst relative errors, over {len(exact)} parameters and {STEPS} steps:")
    verdicts = []
    for label, split in SPLITS.items():
        with tempfile.TemporaryDirectory() as scratch:
            ours = train_accrue(arguments, batch, split, Path(scratch))
            verdicts.append(compare(label, ours, peer, exact))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
