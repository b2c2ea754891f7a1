#!/usr/bin/env python3
"""Checks an example's losses and gradients against transformers and peft on PyTorch.

PyTorch takes the whole batch at once, and the example takes it in several different splits.
Gradients are compared with PyTorch's in float64, because its float32 ones can be further than the
tolerance from those. What the example writes is loaded by transformers or peft.
"""

from __future__ import annotations

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

try:
    import peft
    import torch
    import transformers
    from safetensors.torch import load_file
except ImportError as missing:
    sys.exit(f"error: {missing}. Run: pip install torch transformers peft")

EXAMPLES = Path(__file__).resolve().parents[2] / "build/release/examples"
TOLERANCE = 1e-4
LEARNING_RATE = 5e-5
LENGTHS = (24, 2, 13, 7, 18)
# Half the relative spacing of bfloat16's numbers, at its least.
BFLOAT16_ROUNDING = 2**-9

Gradients = dict[str, torch.Tensor]
Batch = list[list[int]]
Errors = tuple[float, float, float]


@dataclass(frozen=True)
class Result:
    gradients: Gradients  # of the first step
    losses: list[float]


def choose_batch(path: Path, lengths: list[int], index: int = 0) -> Batch:
    """Batches cut their sequences from the text one after another, so that none overlap."""
    try:
        ids = [int(word) for word in path.read_text().split()]
    except (OSError, ValueError) as error:
        sys.exit(f"error: cannot read {path}: {error}. Run prepare.py on its folder.")
    size = sum(lengths) + len(lengths)
    if len(ids) < (index + 1) * size:
        sys.exit(f"error: {path} has under {(index + 1) * size} ids. Give prepare.py more text.")
    rest = iter(ids[index * size :])
    return [list(islice(rest, length + 1)) for length in lengths]


def load_model(folder: Path, dtype: torch.dtype | str = torch.float32) -> torch.nn.Module:
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=dtype, output_loading_info=True
    )
    if report["missing_keys"]:
        sys.exit(f"error: transformers did not find {report['missing_keys']} in {folder}.")
    return model.eval()  # eval turns dropout off


def loss_of(model: torch.nn.Module, batch: Batch) -> torch.Tensor:
    rows = [torch.tensor(row) for row in batch]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    # Causal attention hides the padding. The model's own loss would round float64 to float32.
    logits = model(labels[:, :-1].clamp(min=0), use_cache=False).logits.flatten(0, 1)
    wide = torch.promote_types(logits.dtype, torch.float32)
    return torch.nn.functional.cross_entropy(logits.to(wide), labels[:, 1:].flatten())


def differentiate(model: torch.nn.Module, batch: Batch) -> Result:
    model.zero_grad()
    loss = loss_of(model, batch)
    loss.backward()
    gradients = {
        name.removeprefix("base_model.model.").replace(".default", ""): p.grad.float().clone()
        for name, p in model.named_parameters()
        if p.requires_grad
    }
    return Result(gradients, [loss.item()])


def evaluate(model: torch.nn.Module, batch: Batch) -> float:
    with torch.no_grad():
        return float(loss_of(model, batch))


def train_pytorch(folder: Path, batch: Batch, steps: int) -> Result:
    model = load_model(folder)
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)
    result = differentiate(model, batch)
    for step in range(1, steps + 1):
        optimizer.step()
        optimizer.zero_grad()
        loss = loss_of(model, batch)
        result.losses.append(loss.item())
        if step < steps:
            loss.backward()
    return result


@dataclass(frozen=True)
class Example:
    arguments: argparse.Namespace
    batch: Batch
    scratch: Path

    def train(self, output: str, *flags: str, **changes: object) -> Result:
        (self.scratch / "tokens").write_text(
            "".join(" ".join(map(str, row)) + "\n" for row in self.batch)
        )
        options = {
            "model": self.arguments.model,
            "tokens": self.scratch / "tokens",
            "gradients": self.scratch / "gradients",
            "output": self.scratch / output,
            "dtype": "float32",
            "micro_batch_size": 1,
            "window": len(self.batch),
            "steps": 1,
            "lr": LEARNING_RATE,
            "schedule": "constant",
            "warmup": 0,
            "max_norm": "inf",  # Clipping would hide a wrong scale.
            "device": self.arguments.device,
            "threads": torch.get_num_threads(),
        } | changes
        words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        program = self.arguments.program
        done = subprocess.run([program, *words, *flags], stdout=subprocess.PIPE, text=True)
        if done.returncode != 0:
            sys.exit(f"{done.stdout}error: {program} ended with status {done.returncode}.")
        losses = [float(loss) for loss in re.findall(r"^step .* loss (\S+)", done.stdout, re.M)]
        return Result(load_file(self.scratch / "gradients"), losses)


def relative_error(found: torch.Tensor, wanted: torch.Tensor) -> float:
    """The larger of the errors in the 2-norm and in the maximum norm."""
    difference, size = (found - wanted).abs_(), wanted.abs()
    if not difference.any():
        return 0
    errors = [
        (difference.square().sum() / size.square().sum()).sqrt(),
        difference.max() / size.max(),
    ]
    return float(torch.stack(errors).max().nan_to_num(nan=torch.inf))


def worst_gradient(found: Result, wanted: Result) -> tuple[float, str]:
    if found.gradients.keys() != wanted.gradients.keys():
        return math.inf, min(found.gradients.keys() ^ wanted.gradients.keys())
    return max((relative_error(found.gradients[n], g), n) for n, g in wanted.gradients.items())


def loss_error(found: Result, wanted: Result) -> float:
    return abs(found.losses[0] / wanted.losses[0] - 1)


def judge(label: str, good: bool, figures: str) -> bool:
    print(f"  {label:13} {'ok' if good else 'DIFFERS'}: {figures}", flush=True)
    return good


def splits_of(count: int) -> dict[str, tuple[int, int]]:
    """Sequences in a micro-batch, and micro-batches in a window. With 3, it is never filled."""
    return {
        "+".join(str(min(size, count - i)) for i in range(0, count, size))
        + (", flushed" if size == 3 else ""): (size, count + 3 if size == 3 else -(-count // size))
        for size in (count, 1, 2, 3)
        if size <= count
    }


def check_float32(example: Example) -> bool:
    folder, batch, steps = example.arguments.model, example.batch, example.arguments.steps
    exact = differentiate(load_model(folder, torch.float64), batch)
    peer = train_pytorch(folder, batch, steps)
    print("float32. PyTorch's loss:", *(f"{loss:.4f}" for loss in peer.losses))
    error, name = worst_gradient(peer, exact)
    print(f"  Its gradients differ from its float64 ones by {error:.1e}, in {name}.")
    print(f"  Our worst relative errors, over {len(exact.gradients)} parameters and {steps} steps:")
    verdicts = []
    for label, (size, window) in splits_of(len(batch)).items():
        ours = example.train("float32", micro_batch_size=size, window=window, steps=steps)
        ours.losses.append(evaluate(load_model(example.scratch / "float32", "auto"), batch))
        loss = loss_error(ours, exact)
        curve = [abs(a / b - 1) for a, b in zip(ours.losses, peer.losses, strict=True)]
        error, name = worst_gradient(ours, exact)
        figures = f"loss {loss:.1e}, curve {max(curve):.1e}, gradients {error:.1e} in {name}"
        verdicts.append(judge(label, all(e <= TOLERANCE for e in (loss, error, *curve)), figures))
    return all(verdicts)


def bfloat16_errors(found: Result, exact: Result) -> Errors:
    """Of the loss, of all gradients as one vector, and of the mean parameter's gradient."""
    pairs = [
        (float((found.gradients[name] - wanted).square().sum()), float(wanted.square().sum()))
        for name, wanted in exact.gradients.items()
    ]
    whole = math.sqrt(sum(error for error, _ in pairs) / sum(size for _, size in pairs))
    mean = sum(math.sqrt(error / size) for error, size in pairs) / len(pairs)
    return loss_error(found, exact), whole, mean


def root_mean_squares(rows: list[Errors]) -> list[float]:
    return [math.hypot(*column) / math.sqrt(len(rows)) for column in zip(*rows, strict=True)]


def check_bfloat16(example: Example) -> bool:
    arguments = example.arguments
    # All three start from the same rounded weights.
    wide = load_model(arguments.model, torch.bfloat16).double()
    narrow = load_model(arguments.model, torch.bfloat16)
    peer_errors, our_errors = [], []
    # A batch gives one loss, so an error from n of them is uncertain by 1 / sqrt(2 n) of itself.
    for index in range(arguments.batches):
        batch = choose_batch(arguments.model / "tokens.txt", arguments.lengths, index)
        exact = differentiate(wide, batch)
        peer_errors.append(bfloat16_errors(differentiate(narrow, batch), exact))
        result = replace(example, batch=batch).train("bfloat16", dtype="bfloat16")
        our_errors.append(bfloat16_errors(result, exact))
    peer, ours = root_mean_squares(peer_errors), root_mean_squares(our_errors)
    tuned = load_model(example.scratch / "bfloat16", "auto")

    figures = "loss {:.2e}, whole gradient {:.2e}, mean parameter {:.2e}"
    print(f"bfloat16. Relative errors from PyTorch's float64, over {arguments.batches} batches:")
    print(f"  {'PyTorch':17} {figures.format(*peer)}")
    # There are few losses, and PyTorch's error in them may be near 0 by chance.
    limits = (max(peer[0], BFLOAT16_ROUNDING), *peer[1:])
    good = all(error <= limit for error, limit in zip(ours, limits, strict=True))
    after = evaluate(tuned, batch)
    learnt = tuned.dtype == torch.bfloat16 and after < result.losses[0]
    loaded = f"in {tuned.dtype}, transformers finds loss {after:.4f}, from {result.losses[0]:.4f}"
    return judge("accrue", good, figures.format(*ours)) & judge("tuned model", learnt, loaded)


def check_lora(example: Example) -> bool:
    def with_adapter(name: str, dtype: torch.dtype) -> torch.nn.Module:
        base = load_model(example.arguments.model, dtype)
        model = peft.PeftModel.from_pretrained(base, example.scratch / name, is_trainable=True)
        return model.to(dtype).eval()

    print(f"LoRA in float32, beside peft {peft.__version__} in float64:")
    # This step is too small to change anything, so peft gets the adapter that we started from.
    ours = example.train("start", "--lora", lr=1e-30)
    exact = differentiate(with_adapter("start", torch.float64), example.batch)
    # While lora_B is zero, lora_A has no gradient.
    for result in (ours, exact):
        for name in [name for name in result.gradients if ".lora_A." in name]:
            del result.gradients[name]
    error, name = worst_gradient(ours, exact)
    good = judge("first step", error <= TOLERANCE, f"gradients {error:.1e} in {name}")

    example.train("tuned", "--lora", lr=1e-3, steps=2)
    first, _, third = example.train("further", "--lora", lr=1e-3, steps=3).losses
    loaded = evaluate(with_adapter("tuned", torch.float64), example.batch)
    error = abs(third / loaded - 1)
    figures = f"peft finds loss {loaded:.4f}, from {first:.4f}; ours differs by {error:.1e}"
    return good & judge("tuned adapter", error <= TOLERANCE < 1 - loaded / first, figures)


CHECKS = {"float32": check_float32, "bfloat16": check_bfloat16, "lora": check_lora}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, help="the folder that prepare.py filled")
    add("--program", type=Path, help="the built example; by default that of the release preset")
    add("--device", default="cpu", help="for the example; PyTorch uses the CPU")
    add("--lengths", type=int, nargs="+", default=list(LENGTHS), help="of the batch's sequences")
    add("--steps", type=int, default=10, help="of the loss curve in float32")
    add("--batches", type=int, default=32, help="over which errors in bfloat16 are averaged")
    add("--checks", nargs="+", choices=CHECKS, default=list(CHECKS), help="by default all")
    arguments = parser.parse_args()
    if min(arguments.steps, arguments.batches, *arguments.lengths) < 1:
        parser.error("--steps, --batches and --lengths must be at least 1")
    batch = choose_batch(arguments.model / "tokens.txt", arguments.lengths)
    if arguments.program is None:
        config = json.loads((arguments.model / "config.json").read_bytes())
        name = "gpt2" if config["model_type"] == "gpt2" else "llama"
        arguments.program = EXAMPLES / name / name
    if not arguments.program.is_file():
        sys.exit(f"error: there is no {arguments.program}. Build it, or pass --program.")

    transformers.logging.disable_progress_bar()
    print(f"PyTorch {torch.__version__}, transformers {transformers.__version__}")
    verdicts = []
    for check in arguments.checks:
        with tempfile.TemporaryDirectory() as scratch:
            verdicts.append(CHECKS[check](Example(arguments, batch, Path(scratch))))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
