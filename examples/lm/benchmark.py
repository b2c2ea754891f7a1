#!/usr/bin/env python3
"""Measures an example's optimizer step and peak memory beside PyTorch's, in one run."""

from __future__ import annotations

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
EXAMPLES = HERE.parents[1] / "build/release/examples"
PEER = HERE / "benchmark_peer.py"
LONG_WINDOW = 32
MIB = 1024  # Linux counts resident memory in KiB.

# Of the losses. PyTorch's may itself be a bfloat16 number.
TOLERANCES = {"float32": 1e-4, "bfloat16": 3e-2}
# The peer is tried with each combination of a precision, a mode and a loss.
PRECISIONS = {"float32": ("float32",), "bfloat16": ("autocast", "bfloat16")}
MODES = ("eager", "compiled")
LOSSES = ("plain", "chunked", "chunked-256")

Setting = tuple[str, ...]


@dataclass(frozen=True)
class Row:
    window: int
    tokens: int
    dtype: str
    speed: float  # The least ratio of PyTorch's time to ours.
    saving: float | None = None  # The least share of PyTorch's memory that we do without.
    lora: bool = False
    long_window: bool = False  # Whether to check that a longer window takes no more memory.


ROWS = {
    "short": Row(8, 64, "float32", speed=1.5, saving=0.25, long_window=True),
    "long": Row(2, 1023, "bfloat16", speed=2),
    "lora": Row(1, 2048, "bfloat16", speed=2, saving=0.5, lora=True),
}


class BenchError(Exception):
    """A failure that is reported without a traceback."""


@dataclass(frozen=True)
class Run:
    output: str
    peak: int

    @property
    def losses(self) -> list[float]:
        return [float(loss) for loss in re.findall(r"^step .* loss (\S+)", self.output, re.M)]

    @property
    def seconds(self) -> float:
        """The best step. The first is left out, since it touches new memory."""
        return min(map(float, re.findall(r"^step .* (\S+) s$", self.output, re.M)[1:]))


def measure(*command: object) -> Run:
    words = [str(word) for word in command]
    try:
        child = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    except OSError as error:
        raise BenchError(
            f"cannot run {words[0]}: {error.strerror}. Build it, or pass --program."
        ) from error
    assert child.stdout
    output = child.stdout.read()
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != 0:
        missing = "ModuleNotFoundError" in output
        remedy = "Run: pip install torch transformers peft" if missing else ""
        raise BenchError(
            f"{' '.join(words)} ended with status {child.returncode}:\n{output}{remedy}"
        )
    return Run(output, usage.ru_maxrss)


def write_even_sequences(source: Path, target: Path, row: Row) -> None:
    try:
        ids = source.read_text().split()
    except OSError as error:
        raise BenchError(
            f"cannot read {source}: {error.strerror}. Run examples/lm/prepare.py on its folder."
        ) from error
    count = max(row.window, LONG_WINDOW) if row.long_window else row.window
    if len(ids) <= count * row.tokens:
        raise BenchError(f"{source} needs over {count * row.tokens} ids. Use a longer text.")
    rows = (ids[i * row.tokens : (i + 1) * row.tokens + 1] for i in range(count))
    target.write_text("".join(" ".join(each) + "\n" for each in rows))


def check_agreement(ours: Run, peer: Run, row: Row) -> None:
    pairs = list(zip(ours.losses, peer.losses, strict=True))
    # After the first step, bfloat16 weights without a master copy take another path.
    compared = pairs if row.dtype == "float32" else pairs[:1]
    if not all(abs(a - b) <= TOLERANCES[row.dtype] * b for a, b in compared):
        raise BenchError(f"the losses differ: accrue has {ours.losses}, and PyTorch {peer.losses}")


def peer_settings(row: Row, chosen: list[str]) -> list[Setting]:
    axes = (PRECISIONS[row.dtype], MODES, LOSSES)
    known = [word for axis in axes for word in axis]
    if unknown := set(chosen) - set(known):
        raise BenchError(f"--peer {min(unknown)} is not one of {', '.join(known)}.")
    return list(itertools.product(*([w for w in axis if w in chosen] or axis for axis in axes)))


def seconds_of(runs: list[Run]) -> float:
    return min(run.seconds for run in runs)


def peak_of(runs: list[Run]) -> float:
    return min(run.peak for run in runs) / MIB


def print_cells(*cells: str) -> None:
    widths = (36, 9, 9, 7, 12, 6)
    print("|", " | ".join(c.ljust(width) for c, width in zip(cells, widths, strict=True)), "|")


def report(row: Row, ours: list[Run], peers: dict[Setting, list[Run]], long: Run | None) -> bool:
    """Returns whether every target was met."""
    fastest = min(peers, key=lambda setting: seconds_of(peers[setting]))
    smallest = min(peers, key=lambda setting: peak_of(peers[setting]))
    print(f"Its fastest setting: {' '.join(fastest)}. Its smallest: {' '.join(smallest)}.\n")
    our_time, peer_time = seconds_of(ours), seconds_of(peers[fastest])
    our_peak, peer_peak = peak_of(ours), peak_of(peers[smallest])
    imports = int(re.findall(r"^imports (\d+)", peers[smallest][0].output, re.M)[0]) / MIB
    met = []

    def target(text: str, is_met: bool) -> tuple[str, str]:
        met.append(is_met)
        return text, "met" if is_met else "MISSED"

    def memory(name: str, peer: float, goal: tuple[str, str] = ("", "")) -> None:
        change = f"{our_peak / peer - 1:+.0%}"
        print_cells(name, f"{our_peak:.0f} MiB", f"{peer:.0f} MiB", change, *goal)

    print_cells("row", "accrue", "PyTorch", "ratio", "target", "")
    print_cells(*["---"] * 6)
    speed = peer_time / our_time
    times = (f"{our_time:.2f} s", f"{peer_time:.2f} s", f"{speed:.2f}x")
    name = f"step of {row.window} x {row.tokens} tokens"
    print_cells(name, *times, *target(f"{row.speed:g}x", speed >= row.speed))
    if row.saving is None:
        memory("peak memory", peer_peak)
    else:
        is_met = our_peak <= peer_peak * (1 - row.saving)
        memory("peak memory", peer_peak, target(f"{-row.saving:.0%}", is_met))
    memory("the same, less Python and imports", peer_peak - imports)
    if fastest != smallest:
        memory("peak memory, beside the fastest", peak_of(peers[fastest]))
    if long:
        growth = long.peak / MIB / our_peak - 1
        cells = (f"peak memory, window of {LONG_WINDOW}", f"{long.peak / MIB:.0f} MiB", "")
        print_cells(*cells, f"{growth:+.1%}", *target("at most +1%", growth <= 0.01))
    return all(met)


def family_of(folder: Path) -> str:
    path = folder / "config.json"
    try:
        return "gpt2" if json.loads(path.read_bytes()).get("model_type") == "gpt2" else "llama"
    except (OSError, ValueError) as error:
        raise BenchError(f"cannot read {path}: {error}. Run prepare.py on its folder.") from error


def run(arguments: argparse.Namespace, tokens: Path) -> bool:
    family = family_of(arguments.model)
    program = arguments.program or EXAMPLES / family / family
    row = ROWS[arguments.row or ("short" if family == "gpt2" else "lora")]
    row = replace(row, tokens=arguments.length or row.tokens)
    settings = peer_settings(row, arguments.peer)
    write_even_sequences(arguments.model / "tokens.txt", tokens, row)
    flags = ["--model", arguments.model, "--tokens", tokens, "--threads", arguments.threads]
    flags += ["--lr", 5e-5, *["--lora"] * row.lora]
    if row.lora and arguments.lora_targets:
        flags += ["--lora-targets", arguments.lora_targets]

    def train_ours(window: int = row.window, steps: int = arguments.steps) -> Run:
        options = ("--dtype", row.dtype, "--schedule", "constant", "--warmup", 0)
        return measure(program, *flags, *options, "--window", window, "--steps", steps)

    def train_peer(setting: Setting) -> None:
        options = map("--{}={}".format, ("precision", "mode", "loss"), setting)
        sizes = ("--window", row.window, "--steps", arguments.steps)
        peer = measure(sys.executable, PEER, *flags, *options, *sizes)
        check_agreement(ours[0], peer, row)
        peers.setdefault(setting, []).append(peer)
        print_run(f"PyTorch, {' '.join(setting)}", peer)

    def print_run(name: str, done: Run) -> Run:
        print(f"{name:40} {done.seconds:7.2f} s {done.peak / MIB:6.0f} MiB", flush=True)
        return done

    ours = [print_run("accrue", train_ours())]
    peers: dict[Setting, list[Run]] = {}
    for setting in settings:
        train_peer(setting)
    for _ in range(arguments.rounds - 1):
        train_peer(min(peers, key=lambda setting: seconds_of(peers[setting])))
        ours.append(print_run("accrue", train_ours()))
    # Only the second window has the optimizer's state beside it.
    long = train_ours(window=LONG_WINDOW, steps=2) if row.long_window else None

    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.M)
    versions = re.findall(r"^.*, transformers .*$", peers[settings[0]][0].output, re.M)[0]
    print(f"\n{cpu[1] if cpu else os.uname().machine}; threads: {arguments.threads}")
    print(f"{arguments.model.name} in {row.dtype}{' with LoRA' * row.lora}; the losses agree")
    print(f"PyTorch {versions}")
    return report(row, ours, peers, long)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("model", type=Path, help="the folder that examples/lm/prepare.py filled")
    add("--row", choices=ROWS, help="by default short for GPT-2, and lora for others")
    add("--length", type=int, help="tokens in a micro-batch, in place of the row's")
    add("--lora-targets", help="separated by commas; by default peft's")
    words = ", ".join((*PRECISIONS["bfloat16"], *MODES, *LOSSES))
    add("--peer", nargs="+", default=[], metavar="WORD", help=f"try only these of: {words}")
    add("--program", type=Path, help="ours; by default that of the release preset")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)), help="by default all")
    add("--rounds", type=int, default=2, help="turns for us and the fastest peer; by default 2")
    add("--steps", type=int, default=4, help="optimizer steps in a turn; by default 4")
    add("--strict", action="store_true", help="exit with status 1 if a target is missed")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.rounds, arguments.steps - 1, arguments.length or 1) < 1:
        parser.error("--threads, --rounds and --length must be at least 1, and --steps at least 2")
    try:
        with tempfile.TemporaryDirectory() as scratch:
            all_met = run(arguments, Path(scratch) / "tokens.txt")
    except BenchError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 1 if arguments.strict and not all_met else 0


if __name__ == "__main__":
    sys.exit(main())
